#include <subgrad/core/kernels/cpu/index/sort.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <class T>
Raw<KeyOf<T>> ascending_keys(Batch<T> x) {
  using Key = KeyOf<T>;
  const auto bits = __builtin_bit_cast(Raw<Key>, raw(x));
  if constexpr (std::is_floating_point_v<T>) {
    constexpr Key highest = std::numeric_limits<Key>::max();
    const Raw<Key> magnitude = bits & highest;
    return raw(x) != raw(x) ? Raw<Key>{} + highest : raw(x) < 0 ? -magnitude : magnitude;
  } else {
    return bits;
  }
}

template <class T>
int64_t collect_keys(void* key_room, void* index_room, const void* source, int64_t begin, int64_t end, int64_t limit,
                     bool descending) {
  using Key = KeyOf<T>;
  auto* const keys = static_cast<Key*>(key_room);
  auto* const indices = static_cast<Key*>(index_room);
  const auto* const x = static_cast<const T*>(source);
  const Key turn = descending ? -1 : 0;
  int64_t count = 0;
  for (int64_t at = begin; at < end; at += lanes<T>) {
    const Raw<Key> vector = ascending_keys(load_before(x + at, x + end)) ^ turn;
    if (limit == std::numeric_limits<Key>::max() && at + lanes<T> <= end) {
      std::memcpy(keys + count, &vector, sizeof(vector));
      for (int64_t lane = 0; lane < lanes<T>; ++lane) indices[count++] = static_cast<Key>(at + lane);
      continue;
    }
    // As floats, whose comparisons every xsimd gets right.
    using Real = std::conditional_t<sizeof(T) == 4, float, double>;
    const Batch<Real> within = from_raw<Real>(vector <= static_cast<Key>(limit)) & Batch<Real>(Real{1});
    if (!xsimd::any(within == Batch<Real>(Real{1}))) continue;
    for (int64_t lane = 0; lane < least(lanes<T>, end - at); ++lane) {
      keys[count] = vector[lane];
      indices[count] = static_cast<Key>(at + lane);
      count += vector[lane] <= limit ? 1 : 0;
    }
  }
  return count;
}

}  // namespace

template <>
KeyLoop key_loop<this_isa>(DType compute) {
  return visit_compute(compute, []<class T>(T) -> KeyLoop { return collect_keys<T>; });
}

}  // namespace subgrad::detail::kernels::cpu
