#pragma once

#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/window.hpp>

namespace subgrad::detail::kernels::cpu {
inline namespace SUBGRAD_THIS_ISA {

/// What one tap of a window reads from a row, with a lane for each of a vector's worth of positions. Lanes that fall in
/// the padding touch no memory. Strides of 1 and 2 move whole vectors.
template <class T>
class Tap {
 public:
  Tap() = default;
  Tap(const WindowAxis& axis, int64_t tap, Interval positions)
      : offset_(axis.element(positions.begin, tap)), stride_(axis.stride) {
    const Interval inside = axis.inside(tap, positions);
    first_ = static_cast<int>(inside.begin - positions.begin);
    last_ = static_cast<int>(inside.end - positions.begin);
    mask_ = Mask<T>(bits(first_, last_));
    const uint64_t even = bits(2 * first_, 2 * last_) & 0x55555555U;
    low_ = Mask<T>(even);
    high_ = Mask<T>(even >> lanes<T>);
  }

  /// The lanes that are not in the padding.
  Mask<T> mask() const { return mask_; }

  Batch<T> load(const T* row) const {
    const T* const x = row + offset_;
    if (stride_ == 1) return mask_.load(x);
    if (stride_ == 2 && Mask<T>::native)
      return shuffle(low_.load(x), high_.load(x + lanes<T>), [](int lane) { return 2 * lane; });
    return gather(x, stride_, first_, last_);
  }

  void store(T* row, Batch<T> x) const {
    T* const out = row + offset_;
    if (stride_ == 1) return mask_.store(out, x);
    if (stride_ != 2 || !Mask<T>::native) return scatter(out, x, stride_, first_, last_);
    low_.store(out, shuffle(x, x, [](int lane) { return lane / 2; }));
    high_.store(out + lanes<T>, shuffle(x, x, [](int lane) { return (lanes<T> + lane) / 2; }));
  }

  void add(T* row, Batch<T> x) const { store(row, load(row) + x); }

 private:
  static uint64_t bits(int first, int last) { return (uint64_t{1} << last) - (uint64_t{1} << first); }

  static Batch<T> gather(const T* x, int64_t stride, int first, int last) {
    T values[lanes<T>] = {};
    for (int lane = first; lane < last; ++lane) values[lane] = x[lane * stride];
    return cpu::load(values);
  }
  static void scatter(T* out, Batch<T> x, int64_t stride, int first, int last) {
    for (int lane = first; lane < last; ++lane) out[lane * stride] = raw(x)[lane];
  }

  int64_t offset_ = 0;
  int64_t stride_ = 1;
  int first_ = 0;
  int last_ = 0;
  Mask<T> mask_;
  Mask<T> low_;  // at stride 2, the elements lie in two vectors
  Mask<T> high_;
};

/// Calls `f` with each vector's worth of `positions`.
template <class T, class F>
void each_strip(Interval positions, F f) {
  for (int64_t at = positions.begin; at < positions.end; at += lanes<T>) {
    f(Interval{at, least(at + lanes<T>, positions.end)});
  }
}

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
