#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>
#include <subgrad/core/kernels/cpu/scratch.hpp>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <optional>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
std::span<T> elements_of(const Array& array) {
  return {reinterpret_cast<T*>(array.data), static_cast<size_t>(array.numel())};
}

/// Takes `out` from sums of exp(x - largest) to those less 1.
template <class T>
void take_excess(const Array& out, std::span<const Array> inputs, AxisSet axes) {
  const std::span<T> totals = elements_of<T>(out);
  const std::span<T> largest = elements_of<T>(inputs[1]);
  // A total under 2 has one largest element, whose 1 has rounded the rest. That shows if the logarithm is all there is.
  const auto is_coarse = [&](size_t i) {
    return totals[i] < 2 && std::abs(largest[i]) < 1 && std::abs(largest[i] + std::log(totals[i])) < T{0.125};
  };
  std::optional<Temporary> others;
  for (size_t i = 0; i < totals.size(); ++i) {
    if (!is_coarse(i)) {
      totals[i] -= 1;
      continue;
    }
    if (!others)
      map_sum(map_kernel(Elementwise::lesser_exp, out.dtype), others.emplace(out.shape(), out.dtype), inputs,
              inputs[0].shape(), axes);
    totals[i] = elements_of<T>(*others)[i];
  }
}

constexpr DType wide = DType::float64;

/// Euclidean norms, from the squares of the elements divided by the largest magnitude.
void scaled_norms(const Array& out, const Array& x, AxisSet axes) {
  const Temporary scales(out.shape(), wide);
  const std::span<double> scale = elements_of<double>(scales);
  const std::span<double> norms = elements_of<double>(out);
  reduce({Fold::max, wide}, scales, x, axes);
  reduce({Fold::min, wide}, out, x, axes);
  for (size_t i = 0; i < norms.size(); ++i) scale[i] = std::max(std::abs(scale[i]), std::abs(norms[i]));
  const Array inputs[] = {x, scales};
  map_sum(map_kernel(Elementwise::scaled_square, wide), out, inputs, x.shape(), axes);
  for (size_t i = 0; i < norms.size(); ++i)
    norms[i] = scale[i] > 0 && std::isfinite(scale[i]) ? scale[i] * std::sqrt(norms[i]) : scale[i];
}

}  // namespace

void euclidean_norm(const EuclideanNorm& kernel, const Array& out, const Array& x) {
  const AxisSet axes = kernel.axes;
  map_sum(map_kernel(Elementwise::square, kernel.compute), out, {&x, 1}, x.shape(), axes);

  // Plain squares serve unless their sum has overflowed, or is so small that those which underflowed would count.
  const std::span<double> totals = elements_of<double>(out);
  const double least =
      (kernel.compute == wide ? DBL_MIN : FLT_MIN) * static_cast<double>(reduced_count(x.shape(), axes));
  ScratchVector<int64_t> others;
  for (int64_t i = 0; i < out.numel(); ++i) {
    if (!(totals[i] >= least && totals[i] <= DBL_MAX)) others.push_back(i);
  }
  map(map_kernel(Elementwise::sqrt, wide), out, {&out, 1});

  // A few, such as the zeros among the distances of a set to itself, are not worth three more passes over all.
  if (std::ssize(others) > out.numel() / 256) {
    const Temporary norms(out.shape(), wide);
    scaled_norms(norms, x, axes);
    for (const int64_t i : others) totals[i] = elements_of<double>(norms)[i];
    return;
  }
  Layout line = *x.layout;
  for (size_t axis = 0; axis < line.rank(); ++axis) line = axes.has(axis) ? line : line.narrowed(axis, 1);
  const Layout one(Shape::filled(line.rank(), 1));
  for (const int64_t i : others) {
    int64_t offset = 0;
    int64_t rest = i;
    for (size_t axis = line.rank(); axis-- > 0; rest /= out.shape()[axis])
      offset += rest % out.shape()[axis] * line.strides()[axis];
    scaled_norms(out.viewed(one, i), x.viewed(line, offset), axes);
  }
}

void exp_excess(const Array& out, std::span<const Array> inputs, AxisSet axes) {
  map_sum(map_kernel(Elementwise::shifted_exp, out.dtype), out, inputs, inputs[0].shape(), axes);
  (out.dtype == DType::float32 ? take_excess<float> : take_excess<double>)(out, inputs, axes);
}

}  // namespace subgrad::detail::kernels::cpu
