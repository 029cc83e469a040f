#pragma once

// Each `Fold` as a type: the element that changes nothing, and how two vectors combine.

#include <subgrad/core/kernels/cpu/isa/float_parts.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

struct Sum {
  template <class T>
  using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;
  template <class T>
  static constexpr T neutral = static_cast<T>(-0.0);  // +0 would turn a sum of -0 into +0
  /// The fold of no elements.
  template <class T>
  static constexpr T empty = 0;

  template <class T>
  static Batch<T> combine(Batch<T> a, Batch<T> b) {
    return a + b;
  }
};

/// The smaller or the larger of floats, with -0 below +0, and NaN if either is.
template <bool Larger, class T>
Batch<T> float_extreme(Batch<T> a, Batch<T> b) {
#ifdef __AVX512F__
  // The range instruction orders the zeros, but passes over a NaN.
  constexpr int choice = Larger ? 5 : 4;
  const Batch<T> nan(std::numeric_limits<T>::quiet_NaN());
  if constexpr (sizeof(T) == 4) {
    return _mm512_mask_range_ps(nan, _mm512_cmp_ps_mask(a, b, _CMP_ORD_Q), a, b, choice);
  } else {
    return _mm512_mask_range_pd(nan, _mm512_cmp_pd_mask(a, b, _CMP_ORD_Q), a, b, choice);
  }
#elif defined(__aarch64__)
  return Larger ? xsimd::max(a, b) : xsimd::min(a, b);  // Arm's instructions follow these rules
#else
  // With a NaN or two zeros, x86's min and max return one operand by position, so both orders are taken and merged.
  if constexpr (!Larger) return xsimd::min(a, b) | xsimd::min(b, a);
  const Batch<T> one = xsimd::max(a, b);
  const Batch<T> other = xsimd::max(b, a);
  return (one | other) - (one ^ other);  // of unlike zeros, -0 - -0 = +0
#endif
}

template <bool Larger, class T>
Batch<T> lane_extreme(Batch<T> a, Batch<T> b) {
  if constexpr (std::is_floating_point_v<T>) {
    return float_extreme<Larger>(a, b);
  } else {
    // Only with named operands does GCC see a min or a max here, and not a comparison and a blend.
    const Raw<T> x = raw(a);
    const Raw<T> y = raw(b);
    return from_raw<T>(Larger ? (x > y ? x : y) : (x < y ? x : y));
  }
}

struct Min {
  template <class T>
  using Total = T;
  template <class T>
  static constexpr T neutral = std::is_floating_point_v<T> ? infinity<T> : std::numeric_limits<T>::max();
  template <class T>
  static constexpr T empty = neutral<T>;

  template <class T>
  static Batch<T> combine(Batch<T> a, Batch<T> b) {
    return lane_extreme<false>(a, b);
  }
};

struct Max {
  template <class T>
  using Total = T;
  template <class T>
  static constexpr T neutral = std::is_floating_point_v<T> ? -infinity<T> : std::numeric_limits<T>::min();
  template <class T>
  static constexpr T empty = neutral<T>;

  template <class T>
  static Batch<T> combine(Batch<T> a, Batch<T> b) {
    return lane_extreme<true>(a, b);
  }
};

/// Calls `f` with the type of `fold` and a zero of the type of `compute`.
template <class F>
auto visit_fold(Fold fold, DType compute, F f) {
  return visit_compute(compute, [&](auto zero) {
    return fold == Fold::sum ? f(Sum{}, zero) : fold == Fold::min ? f(Min{}, zero) : f(Max{}, zero);
  });
}

/// The fold of all lanes, in every lane.
template <class F, class T, int Step = 1>
Batch<T> fold_lanes(Batch<T> x) {
  if constexpr (Step == lanes<T>) {
    return x;
  } else {
    return fold_lanes<F, T, 2 * Step>(F::combine(x, shuffle(x, x, [](int lane) { return lane ^ Step; })));
  }
}

/// `merge` of `read(at)` at `Count` places that are `pitch` apart, as a tree.
template <int Count, class Place, class Read, class Merge>
auto merge_column(Place at, int64_t pitch, const Read& read, const Merge& merge) {
  if constexpr (Count == 1) {
    return read(at);
  } else {
    // As two arguments, GCC would read the later half first, and Zen 4 reads memory in that order at half the speed.
    const auto earlier = merge_column<Count / 2>(at, pitch, read, merge);
    return merge(earlier, merge_column<Count / 2>(at + Count / 2 * pitch, pitch, read, merge));
  }
}

/// Before AVX-512, the exact maximum of floats takes five instructions a vector. That of a group takes about two.
template <class F, class T>
inline constexpr bool folds_faster_in_groups =
    (this_isa == Isa::sse2 || this_isa == Isa::avx2) && std::is_same_v<F, Max>&& std::is_floating_point_v<T>;

/// The fold of `read(at)` at `Count` places that are `pitch` apart.
template <class F, int Count, class Place, class Read>
auto fold_column(Place at, int64_t pitch, const Read& read) {
  using B = decltype(read(at));
  using T = typename B::value_type;
  if constexpr (folds_faster_in_groups<F, T> && Count >= 8) {
    // x86's own maximum is right unless it met a NaN, which the sum shows, or gives -0, which may have beaten a +0.
    const B largest = merge_column<Count>(at, pitch, read, [](B a, B b) { return xsimd::max(a, b); });
    const B sum = merge_column<Count>(at, pitch, read, Sum::combine<T>);
    const auto doubts = (raw(sum) != raw(sum)) | (bits_of(largest) == bits_of(splat<T>(-0.0)));
    if (!xsimd::any(xsimd::batch_bool<T>(from_raw<T>(doubts).data))) [[likely]]
      return largest;
  }
  return merge_column<Count>(at, pitch, read, F::template combine<T>);
}

/// Folds each lane of `x` into its own total in memory.
template <class F, class Total, class T>
void fold_into(Total* totals, Batch<T> x) {
  for (const Batch<Total>& part : Widened<Total, T>(x).part) {
    store(totals, F::combine(load(totals), part));
    totals += lanes<Total>;
  }
}

/// A total that takes whole vectors of `T`, in the wider type if the fold has one.
template <class F, class T>
class RunningTotal {
 public:
  using Total = typename F::template Total<T>;

  void add(Batch<T> x) {
    for (const Batch<Total>& part : Widened<Total, T>(x).part) total_ = F::combine(total_, part);
  }
  Batch<Total> by_lane() const { return total_; }
  Total value() const { return first_lane(fold_lanes<F>(total_)); }

 private:
  Batch<Total> total_ = Batch<Total>(F::template neutral<Total>);
};

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
