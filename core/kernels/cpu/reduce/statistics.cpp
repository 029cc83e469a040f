#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
std::span<T> elements_of(const Array& array) {
  return {reinterpret_cast<T*>(array.data), static_cast<size_t>(array.numel())};
}

/// Plain squares serve unless their sum has overflowed, or is so small that those which underflowed would count.
template <class T>
void take_roots(const Array& out, const Array& x, AxisSet axes) {
  const std::span<T> totals = elements_of<T>(out);
  const auto least = std::numeric_limits<T>::min() * static_cast<T>(reduced_count(x.shape(), axes));
  const auto serves = [&](T total) { return (total >= least) & (total <= std::numeric_limits<T>::max()); };
  if (std::ranges::count_if(totals, serves) == out.numel()) {
    map(map_kernel(Elementwise::sqrt, out.dtype), out, {&out, 1});
    return;
  }

  // The others come from the squares of the elements divided by the largest magnitude.
  constexpr DType wide = DType::float64;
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
    totals[i] = serves(totals[i]) ? std::sqrt(totals[i]) : static_cast<T>(norm);
  }
}

}  // namespace

void euclidean_norm(const Array& out, const Array& x, AxisSet axes) {
  map_sum(map_kernel(Elementwise::square, out.dtype), out, {&x, 1}, x.shape(), axes);
  (out.dtype == DType::float32 ? take_roots<float> : take_roots<double>)(out, x, axes);
}

}  // namespace subgrad::detail::kernels::cpu
