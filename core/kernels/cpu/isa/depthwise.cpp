// A few positions are taken together, so that they share each load of a weight, and through all their channels, so that
// memory is read in order.

#include <subgrad/core/kernels/cpu/conv/depthwise.hpp>
#include <subgrad/core/kernels/cpu/isa/half.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// Calls `f(count as a constant, first)` on groups that cover the positions.
template <class F>
void each_group(int64_t positions, F f) {
  int64_t first = 0;
  for (; first + 8 <= positions; first += 8) f(std::integral_constant<int, 8>(), first);
  if (first + 4 <= positions) f(std::integral_constant<int, 4>(), std::exchange(first, first + 4));
  if (first + 2 <= positions) f(std::integral_constant<int, 2>(), std::exchange(first, first + 2));
  if (first < positions) f(std::integral_constant<int, 1>(), first);
}

template <class Stored>
const Stored* source_of(const DepthwiseRun& run, int64_t tap, int64_t position, int64_t channel) {
  return reinterpret_cast<const Stored*>(run.sources[tap]) + position * run.source_step + channel;
}

template <class Stored, class T = Computed<Stored>>
[[gnu::flatten]] void filter(const DepthwiseRun& shared, const void* weights, const void* bias) {
  const DepthwiseRun run = shared;
  each_group(run.positions, [&]<int Count>(std::integral_constant<int, Count>, int64_t first) {
    for (int64_t next = 0; next < run.channels; next += lanes<T>) {
      const int64_t channel = least(next, run.channels - lanes<T>);  // the last vector overlaps the one before
      Batch<T> sums[Count];
      for (Batch<T>& sum : sums) sum = bias != nullptr ? load(static_cast<const T*>(bias) + channel) : Batch<T>(T{0});
      for (int64_t tap = 0; tap < run.taps; ++tap) {
        const Batch<T> weight = load(static_cast<const T*>(weights) + tap * run.channels + channel);
        const Stored* const x = source_of<Stored>(run, tap, first, channel);
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) sums[i] = mul_add(load_widened(x + i * run.source_step), weight, sums[i]);
      }
      Stored* const out = reinterpret_cast<Stored*>(run.target) + first * run.target_step + channel;
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) store_narrowed(out + i * run.target_step, sums[i]);
    }
  });
}

template <class Stored, class T = Computed<Stored>>
[[gnu::flatten]] void correlate(const DepthwiseRun& shared, void* weights) {
  const DepthwiseRun run = shared;
  each_group(run.positions, [&]<int Count>(std::integral_constant<int, Count>, int64_t first) {
    const auto add_terms = [&](int64_t channel, auto keep) {
      const Stored* const y = reinterpret_cast<const Stored*>(run.target) + first * run.target_step + channel;
      Batch<T> upstream[Count];
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) upstream[i] = load_widened(y + i * run.target_step);
      for (int64_t tap = 0; tap < run.taps; ++tap) {
        const Stored* const x = source_of<Stored>(run, tap, first, channel);
        Batch<T> sum = load_widened(x) * upstream[0];
#pragma GCC unroll 8
        for (int i = 1; i < Count; ++i) sum = mul_add(load_widened(x + i * run.source_step), upstream[i], sum);
        T* const total = static_cast<T*>(weights) + tap * run.channels + channel;
        store(total, load(total) + keep(sum));
      }
    };
    int64_t channel = 0;
    for (; channel + lanes<T> <= run.channels; channel += lanes<T>) add_terms(channel, [](Batch<T> x) { return x; });
    if (channel == run.channels) return;
    const Mask<T> counted = Mask<T>::first(channel + lanes<T> - run.channels);
    add_terms(run.channels - lanes<T>, [&](Batch<T> x) { return counted.select(Batch<T>(T{0}), x); });
  });
}

}  // namespace

template <>
DepthwiseLoops depthwise_loops<this_isa>(DType stored) {
  if (stored == DType::bfloat16) return {filter<BFloat16>, correlate<BFloat16>};
  return visit_float(stored, []<class T>(T) { return DepthwiseLoops{filter<T>, correlate<T>}; });
}

}  // namespace subgrad::detail::kernels::cpu
