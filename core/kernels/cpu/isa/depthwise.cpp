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
const Stored* source_of(const DepthwiseRun& run, int64_t tap, int64_t position) {
  return reinterpret_cast<const Stored*>(run.sources[tap]) + position * run.source_step;
}

/// Calls `f(member, read)` for each member of a group. `read(pixel, channel)` has in each lane that member of the
/// lane's own group.
template <class Stored, int Group, class F>
void each_member(F f) {
  using T = Computed<Stored>;
  if constexpr (Group == 1) {
    f(0, [](const Stored* x, int64_t channel) { return load_widened(x + channel); });
  } else if constexpr (Group >= lanes<T>) {
    for (int member = 0; member < Group; ++member)
      f(member, [=](const T* x, int64_t channel) { return Batch<T>(x[(channel & -Group) + member]); });
  } else {
    [&]<int... Member>(std::integer_sequence<int, Member...>) {
      (f(Member,
         [](const T* x, int64_t channel) {
           return shuffle(load(x + channel), load(x + channel), [](int lane) { return lane / Group * Group + Member; });
         }),
       ...);
    }
    (std::make_integer_sequence<int, Group>());
  }
}

/// Fetches as much of the pixels after a group of positions as one vector of its channels holds, in the order of
/// memory.
template <class Stored, int Count>
void fetch_ahead(const std::byte* pixels, int64_t step, int64_t first, int64_t channel) {
  const Stored* const next = reinterpret_cast<const Stored*>(pixels) + (first + Count) * step + channel * Count + 256;
  for (int64_t at = 0; at < Count * lanes<Computed<Stored>>; at += 64 / sizeof(Stored))
    __builtin_prefetch(next + at, 0, 2);
}

template <class Stored, int Group, class T = Computed<Stored>>
[[gnu::flatten]] void filter(const DepthwiseRun& shared, const void* weights, const void* bias) {
  const DepthwiseRun run = shared;
  each_group(run.positions, [&]<int Count>(std::integral_constant<int, Count>, int64_t first) {
    // It takes several sums to keep the multipliers busy, so few positions go with several vectors.
    constexpr int vectors = Count >= 4 ? 8 / Count : 4;
    for (int64_t next = 0; next < run.channels; next += vectors * lanes<T>) {
      int64_t channels[vectors];
      Batch<T> sums[vectors][Count];
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) {
        channels[v] = least(next + v * lanes<T>, run.channels - lanes<T>);  // the last vectors overlap
        fetch_ahead<Stored, Count>(run.leader, run.source_step, first, channels[v]);
        fetch_ahead<Stored, Count>(run.target, run.target_step, first, channels[v]);
        for (Batch<T>& sum : sums[v])
          sum = bias != nullptr ? load(static_cast<const T*>(bias) + channels[v]) : Batch<T>(T{0});
      }
      for (int64_t tap = 0; tap < run.taps; ++tap) {
        const Stored* const x = source_of<Stored>(run, tap, first);
        each_member<Stored, Group>([&](int member, auto read) {
#pragma GCC unroll 4
          for (int v = 0; v < vectors; ++v) {
            const Batch<T> weight =
                load(static_cast<const T*>(weights) + (tap * Group + member) * run.channels + channels[v]);
#pragma GCC unroll 8
            for (int i = 0; i < Count; ++i)
              sums[v][i] = mul_add(read(x + i * run.source_step, channels[v]), weight, sums[v][i]);
          }
        });
      }
      Stored* const out = reinterpret_cast<Stored*>(run.target) + first * run.target_step;
#pragma GCC unroll 8
      for (int i = 0; i < vectors * Count; ++i)
        store_narrowed(out + i % Count * run.target_step + channels[i / Count], sums[i / Count][i % Count]);
    }
  });
}

template <class Stored, int Group, class T = Computed<Stored>>
[[gnu::flatten]] void correlate(const DepthwiseRun& shared, void* weights) {
  const DepthwiseRun run = shared;
  each_group(run.positions, [&]<int Count>(std::integral_constant<int, Count>, int64_t first) {
    const auto add_terms = [&](int64_t channel, auto keep) {
      fetch_ahead<Stored, Count>(run.leader, run.source_step, first, channel);
      fetch_ahead<Stored, Count>(run.target, run.target_step, first, channel);
      const Stored* const y = reinterpret_cast<const Stored*>(run.target) + first * run.target_step + channel;
      Batch<T> upstream[Count];
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) upstream[i] = load_widened(y + i * run.target_step);
      for (int64_t tap = 0; tap < run.taps; ++tap) {
        const Stored* const x = source_of<Stored>(run, tap, first);
        each_member<Stored, Group>([&](int member, auto read) {
          Batch<T> sum = read(x, channel) * upstream[0];
#pragma GCC unroll 8
          for (int i = 1; i < Count; ++i) sum = mul_add(read(x + i * run.source_step, channel), upstream[i], sum);
          T* const total = static_cast<T*>(weights) + (tap * Group + member) * run.channels + channel;
          store(total, load(total) + keep(sum));
        });
      }
    };
    int64_t channel = 0;
    for (; channel + lanes<T> <= run.channels; channel += lanes<T>) add_terms(channel, [](Batch<T> x) { return x; });
    if (channel == run.channels) return;
    const Mask<T> counted = Mask<T>::first(channel + lanes<T> - run.channels);
    add_terms(run.channels - lanes<T>, [&](Batch<T> x) { return counted.select(Batch<T>(T{0}), x); });
  });
}

template <class Stored, int Group>
constexpr DepthwiseLoops loops_of{filter<Stored, Group>, correlate<Stored, Group>};

}  // namespace

template <>
DepthwiseLoops depthwise_loops<this_isa>(DType stored, int64_t group) {
  if (group > 1) return group == 4 ? loops_of<float, 4> : loops_of<float, 8>;
  if (stored == DType::bfloat16) return loops_of<BFloat16, 1>;
  return stored == DType::float32 ? loops_of<float, 1> : loops_of<double, 1>;
}

}  // namespace subgrad::detail::kernels::cpu
