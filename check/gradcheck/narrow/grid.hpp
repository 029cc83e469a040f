#pragma once

// The function under test when it computes in float32 or a half float. Points and gradients are in the user's own
// units here, and each point is one that the narrow dtype holds exactly, so that no step is changed by rounding.

#include <subgrad/check/gradcheck/subject.hpp>

namespace subgrad::detail::checker {

/// The nearest number that has the digits of `dtype`. It does not overflow.
double rounded_to(DType dtype, double value);

class Grid {
 public:
  /// The subject's problem must be narrow.
  explicit Grid(Subject& subject);

  Subject& subject() const { return subject_; }
  Rng& rng() const { return subject_.rng(); }
  size_t size() const { return origin_.size(); }
  DType dtype() const { return dtype_; }
  double epsilon() const { return epsilon_of(dtype_); }
  /// The gap between the narrow dtype's numbers at `value`, or up to twice that.
  double gap_at(double value) const;

  /// The inputs, as the kernel sees them.
  const Reals& origin() const { return origin_; }
  /// The least move of an element that counts. A zero has none, and takes that of its unit.
  double least_move(size_t element) const;
  /// For each element, the first one that has the same value. With `mirrored`, the same magnitude is enough.
  std::vector<size_t> first_equals(bool mirrored) const;

  /// The point of the grid that is nearest to `start + factor * move`.
  Reals moved(RealSpan start, double factor, RealSpan move) const;
  Evaluation evaluate(RealSpan point) const;
  /// The gradient of the outputs' sum under `weights`.
  Reals gradient(const Evaluation& at, RealSpan weights) const;
  /// Each of `weights` times a random factor near 1, in so few digits that every dtype holds it.
  Reals shaken(RealSpan weights) const;

 private:
  Subject& subject_;
  DType dtype_;
  /// The dtype that each element is rounded to.
  std::vector<DType> held_in_;
  Reals origin_;
};

}  // namespace subgrad::detail::checker
