// Valid inputs for any row.

#include <subgrad/ops/ops.hpp>
#include <subgrad/ops/table/table.hpp>

#include <algorithm>

namespace subgrad::detail {

Tensor draw_values(const Shape& shape, DType dtype, Domain domain, bool ties) {
  if (dtype == DType::boolean) return randint(0, 2, shape, dtype);
  const bool is_whole = ties || !is_floating(dtype);
  if (domain == Domain::probability) {
    if (!is_whole) return rand(shape, dtype);
    return is_floating(dtype) ? randint(0, 3, shape, dtype) * 0.5 : randint(0, 2, shape, dtype);
  }
  if (domain == Domain::sine) {
    if (!is_floating(dtype)) return randint(dtype == DType::uint8 ? 0 : -1, 2, shape, dtype);
    return ties ? randint(-1, 2, shape, dtype) * 0.5 : cast(rand(shape, DType::float64) * 1.8 - 0.9, dtype);
  }
  if (domain == Domain::above_one) return draw_values(shape, dtype, Domain::positive, ties) + 1;
  const int64_t most = ties ? 2 : 9;
  if (domain == Domain::positive || domain == Domain::nonzero) {
    Tensor sizes = is_whole ? randint(1, most + 1, shape, dtype) : cast(rand(shape, DType::float64) * 2 + 0.5, dtype);
    if (domain == Domain::positive || dtype == DType::uint8) return sizes;
    return where(randint(0, 2, shape, DType::boolean), sizes, -sizes);
  }
  return is_whole ? randint(dtype == DType::uint8 ? 0 : -most, most + 1, shape, dtype)
                  : cast(rand(shape, DType::float64) * 4 - 2, dtype);
}

Tensor draw_indices(const Shape& shape, int64_t bound) { return randint(0, std::max<int64_t>(bound, 1), shape); }

int64_t size_if_any(const PartialCall& call, int64_t axis) {
  const int64_t rank = call.inputs[0] ? call.rank() : 0;
  return axis >= -rank && axis < rank ? call.size(0, axis) : 1;
}

std::vector<Tensor> draw_inputs(const PartialCall& call, bool ties) {
  std::vector<Tensor> inputs(call.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!call.inputs[i]) continue;
    const InputSpec& spec = call.row.input(i);
    const DType dtype = spec.domain == Domain::condition ? DType::boolean : call.inputs[i]->dtype;
    inputs[i] = spec.draw != nullptr ? spec.draw(call, call.x(i)) : draw_values(call.x(i), dtype, spec.domain, ties);
    if (spec.domain == Domain::sorted && call.rank(i) > 0) inputs[i] = sort(inputs[i]).values;
  }
  return inputs;
}

}  // namespace subgrad::detail
