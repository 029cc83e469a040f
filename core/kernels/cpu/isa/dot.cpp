#include <subgrad/core/kernels/cpu/isa/simd.hpp>
#include <subgrad/core/kernels/cpu/linalg/dot.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
[[gnu::flatten]] double dot_run(const void* first, const void* second, int64_t count) {
  // Independent sums, which hide the latency of an addition.
  constexpr int64_t chains = 4;
  constexpr int64_t width = lanes<double>;
  const auto* const a = static_cast<const T*>(first);
  const auto* const b = static_cast<const T*>(second);
  Raw<double> sums[chains] = {};
  int64_t i = 0;
  for (; i + chains * width <= count; i += chains * width) {
    for (int64_t chain = 0; chain < chains; ++chain) {
      sums[chain] += raw(load_as<double>(a + i + chain * width) * load_as<double>(b + i + chain * width));
    }
  }
  double total = 0;
  for (const Raw<double>& sum : sums) {
    for (int64_t lane = 0; lane < width; ++lane) total += sum[lane];
  }
  for (; i < count; ++i) total += static_cast<double>(a[i]) * b[i];
  return total;
}

}  // namespace

template <>
DotLoop dot_loop<this_isa>(DType compute) {
  return visit_float(compute, []<class T>(T) -> DotLoop { return dot_run<T>; });
}

}  // namespace subgrad::detail::kernels::cpu
