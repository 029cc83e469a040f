#include <subgrad/check/fuzz/draft.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

bool broadcasts_to(const Shape& from, const Shape& to) {
  if (from.size() > to.size()) return false;
  return std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; });
}

}  // namespace

Shape broadcasting_with(Draw& draw, Shape shape) {
  for (int64_t& size : shape) size = draw.coin() ? size : size == 1 ? draw.between(2, 3) : 1;
  return shape;
}

Hard draw_hard_kind(Draw& draw) {
  using enum Hard;
  return draw.one_of(std::array{nan, infinities, infinities, signed_zeros, subnormals, limits, offset, offset, scaled,
                                scaled, spread, edges, edges});
}

Tensor draw_values(Draw& draw, const Shape& shape, DType dtype, const ProgramOptions& options) {
  constexpr std::array fills{Fill::ties, Fill::ties, Fill::noise, Fill::noise, Fill::distinct, Fill::specials};
  const Fill fill = draw.one_of(fills);
  const bool has_theme = options.theme && draw.between(0, 3) > 0;
  if (!options.is_hard || (!has_theme && draw.coin()))
    return draw.strided(shape, dtype, is_floating(dtype) || draw.coin() ? fill : Fill::ties);

  Tensor x = is_integer(dtype) && fill == Fill::distinct
                 ? draw.integers(shape, dtype == DType::uint8 ? 0 : -20, 20, dtype)
                 : draw.tensor(shape, dtype, fill == Fill::specials ? Fill::noise : fill);
  // Halves are the ties of rounding, and one sign shows up an extreme that starts from 0.
  const int64_t form = dtype == DType::boolean ? -1 : draw.between(0, 11);
  if (form == 0 && is_floating(dtype)) x = draw.integers(shape, -9, 9, dtype) * 0.5;
  if (form == 1 && is_floating(dtype)) x = x * 0.25;
  if (form == 2 || form == 7)
    x = contiguous(broadcast_to(draw.tensor({}, dtype, is_floating(dtype) ? Fill::noise : Fill::ties), shape));
  if (form == 3 || form == 4) x = abs(x) + 1;
  if (form == 5 && dtype != DType::uint8) x = -abs(x) - 1;
  if (form == 6 && x.rank() > 0) x = sort(x, -1, {.descending = draw.coin()}).values;
  if (!has_theme && draw.between(0, 3) > 0) return x;
  const Hard kind = has_theme ? *options.theme : draw_hard_kind(draw);
  return draw.hardened(x, is_floating(dtype) || kind >= Hard::limits ? kind : Hard::edges);
}

int64_t Draft::axis() const {
  if (!options.is_hard || draw.between(0, 2) == 0) return draw.between(-x.rank(), x.rank() - 1);
  return std::ranges::max_element(x.shape()) - x.shape().begin() - (draw.coin() ? x.rank() : 0);
}

Tensor Draft::fresh(const Shape& shape) const {
  return draw_values(draw, shape, draw.between(0, 7) > 0 ? x.dtype() : draw.one_of(options.dtypes), options);
}

Tensor Draft::partner() const {
  Tensor other = draw.one_of(earlier);
  if (draw.coin() && broadcasts_to(other.shape(), x.shape())) return other;
  if (options.is_hard && draw.between(0, 4) == 0) return fresh(broadcasting_with(draw, x.shape()));
  Shape shape = x.shape();
  if (draw.coin()) {
    for (int64_t& size : shape) size = draw.coin() ? size : 1;
  }
  return fresh(Shape(std::span<const int64_t>(shape).subspan(draw.coin() ? 0 : draw.between(0, x.rank()))));
}

Tensor Draft::indices(const Shape& shape, int64_t size) const {
  const int64_t low = draw.between(0, 3) == 0 ? -size : 0;
  return draw.integers(shape, low, std::max<int64_t>(size - 1, 0), draw.coin() ? DType::int64 : DType::int32);
}

}  // namespace subgrad::detail
