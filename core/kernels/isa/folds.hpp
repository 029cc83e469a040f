#pragma once

// Each `Fold` as a type: the element that changes nothing, and how two vectors combine.

#include <subgrad/core/kernels/fold.hpp>
#include <subgrad/core/kernels/isa/simd.hpp>

namespace subgrad::detail::kernels {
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

// With a NaN or two zeros, x86's min and max return one operand by position. Taking both orders and merging the bits
// keeps the NaN, and puts -0 below +0.

struct Min {
  template <class T>
  using Total = T;
  template <class T>
  static constexpr T neutral = std::is_floating_point_v<T> ? infinity<T> : std::numeric_limits<T>::max();
  template <class T>
  static constexpr T empty = neutral<T>;

  template <class T>
  static Batch<T> combine(Batch<T> a, Batch<T> b) {
    if constexpr (std::is_floating_point_v<T>) {
      return xsimd::min(a, b) | xsimd::min(b, a);
    } else {
      return from_raw<T>(raw(a) < raw(b) ? raw(a) : raw(b));
    }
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
    if constexpr (std::is_floating_point_v<T>) {
      const Batch<T> one = xsimd::max(a, b);
      const Batch<T> other = xsimd::max(b, a);
      return (one | other) - (one ^ other);  // of unlike zeros, -0 - -0 = +0
    } else {
      return from_raw<T>(raw(a) > raw(b) ? raw(a) : raw(b));
    }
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

/// A total that takes whole vectors of `T`, in the wider type if the fold has one.
template <class F, class T>
class RunningTotal {
 public:
  using Total = typename F::template Total<T>;

  void add(Batch<T> x) {
    for (const Batch<Total>& part : Widened<Total, T>(x).part) total_ = F::combine(total_, part);
  }
  Total value() const { return first_lane(fold_lanes<F>(total_)); }

 private:
  Batch<Total> total_ = Batch<Total>(F::template neutral<Total>);
};

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels
