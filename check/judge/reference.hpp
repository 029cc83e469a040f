#pragma once

// What a step should give, and how far from that a right kernel may be.
//
// A kernel is right if it gives the exact result for inputs that are each off by a few roundings, and by one more for
// every two terms of a sum. That is backward stability. The exact result comes from float64, and the effect of such
// errors from running float64 again on inputs that have them.

#include <subgrad/check/fuzz/draw.hpp>
#include <subgrad/check/judge/op_traits.hpp>

#include <map>

namespace subgrad::detail {

/// One of a step's results, or the gradient of one of its inputs.
struct OutcomePart {
  bool is_gradient;
  size_t index;

  const Tensor& of(const Outcome& outcome) const { return (is_gradient ? outcome.gradients : outcome.results)[index]; }
  friend bool operator<(OutcomePart a, OutcomePart b) {
    return std::pair(a.is_gradient, a.index) < std::pair(b.is_gradient, b.index);
  }
};

/// An element that is outside its bound.
struct Miss {
  int64_t place;
  Scalar actual;
  Scalar expected;
  double allowed = 0;

  double error() const;
};
using Misses = std::vector<Miss>;

class Reference {
 public:
  /// Throws what the op does.
  explicit Reference(StepCall call);

  const StepCall& call() const { return call_; }
  const StepCall& wide_call() const { return wide_; }
  /// What subgrad gives in the call's own dtypes, and in float64.
  const Outcome& own() const { return own_; }
  const Outcome& exact() const { return exact_; }

  /// `actual` has the part's shape. With `zeros`, a zero of the other sign is a miss, if the op adds no terms.
  Misses misses(OutcomePart part, const Tensor& actual, bool zeros = false);
  /// The bound on each element of a floating part.
  std::vector<double> allowed(OutcomePart part);
  /// The error that it allows each term, as a share of its size.
  double share(OutcomePart part);

 private:
  struct Bound {
    std::vector<double> exact;
    /// The error that each input may have, as a share of its size.
    double share = 0;
    double absolute = 0;
    /// The largest change of each element that such errors have caused.
    std::vector<double> spread;
    int samples = 0;

    double at(size_t i) const;
  };

  Bound& bound_of(OutcomePart part);
  void sample(OutcomePart part, Bound& bound, int count);

  StepCall call_;
  Rounding rounding_;
  Outcome own_;
  StepCall wide_;
  Outcome exact_;
  std::map<OutcomePart, Bound> bounds_;
  Draw draw_{1};
};

}  // namespace subgrad::detail
