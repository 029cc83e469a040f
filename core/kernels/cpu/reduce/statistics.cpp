#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>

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

}  // namespace

void euclidean_norm(const EuclideanNorm& kernel, const Array& out, const Array& x) {
  constexpr DType wide = DType::float64;
  const AxisSet axes = kernel.axes;
  map_sum(map_kernel(Elementwise::square, kernel.compute), out, {&x, 1}, x.shape(), axes);

  // Plain squares serve unless their sum has overflowed, or is so small that those which underflowed would count.
  const std::span<double> totals = elements_of<double>(out);
  const double least =
      (kernel.compute == wide ? DBL_MIN : FLT_MIN) * static_cast<double>(reduced_count(x.shape(), axes));
  const auto serves = [&](double total) { return (total >= least) & (total <= DBL_MAX); };
  if (std::ranges::count_if(totals, serves) == out.numel()) {
    map(map_kernel(Elementwise::sqrt, wide), out, {&out, 1});
    return;
  }

  // The others come from the squares of the elements divided by the largest magnitude.
  const Temporary scales(out.shape(), wide);
  const Temporary scaled(out.shape(), wide);
  const std::span<double> scale = elements_of<double>(scales);
  const std::span<double> other = elements_of<double>(scaled);
  reduce({Fold::max, wide}, scales, x, axes);
  reduce({Fold::min, wide}, scaled, x, axes);
  for (size_t i = 0; i < totals.size(); ++i) scale[i] = std::max(std::abs(scale[i]), std::abs(other[i]));
  const Array inputs[] = {x, scales};
  map_sum(map_kernel(Elementwise::scaled_square, wide), scaled, inputs, x.shape(), axes);
  for (size_t i = 0; i < totals.size(); ++i) {
    const double norm = scale[i] > 0 && std::isfinite(scale[i]) ? scale[i] * std::sqrt(other[i]) : scale[i];
    totals[i] = serves(totals[i]) ? std::sqrt(totals[i]) : norm;
  }
}

void exp_excess(const Array& out, std::span<const Array> inputs, AxisSet axes) {
  map_sum(map_kernel(Elementwise::shifted_exp, out.dtype), out, inputs, inputs[0].shape(), axes);
  (out.dtype == DType::float32 ? take_excess<float> : take_excess<double>)(out, inputs, axes);
}

}  // namespace subgrad::detail::kernels::cpu
