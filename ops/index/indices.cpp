#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/index/select.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/table.hpp>

#include <algorithm>

namespace subgrad::detail {
Tensor as_int64(const Tensor& indices, const char* what) {
  if (!is_integer(indices.dtype())) fail<DTypeError>("the ", what, " must be integers, not ", indices.dtype());
  if (indices.dtype() == DType::int64) return indices;
  const Tensor wide = copy_of(view_of(indices, layout_of(indices).without_repeats()), DType::int64);
  return view_of(wide, layout_of(wide).broadcast(indices.shape()));
}

void check_range(const Tensor& x, const kernels::CheckRange& check) {
  launch(check, {}, {view_of(x, layout_of(x).without_repeats())});
}

Tensor checked_indices(const Tensor& indices, const Shape& shape, size_t axis) {
  Tensor wide = as_int64(indices);
  Ints details = shape;
  details.push_back(static_cast<int64_t>(axis));
  const auto refuse = [](Scalar index, Details known) {
    fail<ValueError>("index ", index, " is out of range for axis ", known.back(), " of shape ",
                     Shape(known.first(known.size() - 1)));
  };
  check_range(wide, {-shape[axis], shape[axis] - 1, refuse, details});
  return wide;
}

void check_same_rank(const Tensor& x, const Tensor& other, const char* what) {
  if (x.rank() != other.rank())
    fail<ShapeError>("the ", what, ", of shape ", other.shape(), ", must have the rank of shape ", x.shape());
}

Shape with_axes_replaced(const Shape& shape, size_t first, size_t count, const Shape& sizes) {
  const std::span<const int64_t> all = shape;
  Shape replaced(all.first(first));
  replaced.append(sizes);
  replaced.append(all.subspan(std::min(first + count, all.size())));
  return replaced;
}

Tensor along_axis(const Tensor& x, size_t rank, size_t axis) {
  return reshape(on_current_device(x), with_size(Shape::filled(rank, 1), axis, x.numel()));
}

Tuples::Tuples(const Shape& shape, std::span<const Tensor> indices, int64_t first) : axis(checked_axis(first, shape)) {
  if (indices.empty()) fail<ValueError>("there must be at least one tensor of indices");
  if (axis + indices.size() > shape.size())
    fail<AxisError>(indices.size(), " indices from axis ", first, " on are too many for shape ", shape);
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t size = shape[axis + i];
    const Tensor index = checked_indices(on_current_device(indices[i]), shape, axis + i);
    // The first may stay negative, since the place then counts from the end by as much.
    places = i == 0 ? index : places * size + where(index < 0, index + size, index);
  }
  const Shape indexed(std::span<const int64_t>(shape).subspan(axis, indices.size()));
  merged = with_axes_replaced(shape, axis, indices.size(), {numel(indexed)});
  selected = with_axes_replaced(shape, axis, indices.size(), places.shape());
}

void require_mask(const Tensor& mask) {
  if (mask.dtype() != DType::boolean) fail<DTypeError>("the mask must be bool, not ", mask.dtype());
}

size_t check_mask(const Tensor& mask, const Shape& shape, int64_t axis) {
  require_mask(mask);
  const size_t first = checked_axis(axis, shape, mask.rank() == 0 ? 1 : 0);
  if (with_axes_replaced(shape, first, mask.shape().size(), mask.shape()) != shape)
    fail<ShapeError>("the mask, of shape ", mask.shape(), ", does not match shape ", shape, " from axis ", axis, " on");
  return first;
}

std::vector<Tensor> without_masks(const std::vector<Tensor>& indices, const Shape& shape, int64_t axis) {
  const auto first = static_cast<int64_t>(checked_axis(axis, shape));
  std::vector<Tensor> integers;
  for (const Tensor& index : indices) {
    if (index.dtype() != DType::boolean) {
      integers.push_back(index);
      continue;
    }
    if (index.rank() == 0) fail<ShapeError>("a mask that stands for indices must have an axis");
    check_mask(index, shape, first + std::ssize(integers));
    const Tensor places = nonzero(index);
    for (int64_t column = 0; column < index.rank(); ++column) integers.push_back(places(Slice{}, column));
  }
  return integers;
}

Tensor draw_positions(const PartialCall& call, const Shape& shape) {
  const std::optional<int64_t> axis = call.attrs.optional_integer("axis");
  return draw_indices(shape, axis || !call.inputs[0] ? size_if_any(call, axis.value_or(0)) : numel(call.x()));
}

Tensor draw_tuple_positions(const PartialCall& call, const Shape& shape) {
  int64_t axis = call.attrs.optional_integer("axis").value_or(0);
  int64_t bound = INT64_MAX;
  for (size_t i = call.row.inputs.size() - 1; i < call.inputs.size(); ++i)
    bound = std::min(bound, size_if_any(call, axis++));
  return draw_indices(shape, bound);
}

}  // namespace subgrad::detail
