#pragma once

// Turns a mismatch into a report: one entry of the Jacobian, both its values, and the likely cause.

#include <subgrad/check/gradcheck/point.hpp>

#include <cmath>

namespace subgrad::detail::checker {

struct Cause {
  GradCause kind = GradCause::unknown;
  std::string words = {};
};

inline constexpr const char* as_if_ties_all = ", as if each tied element took the whole gradient (ties = all)";

/// The cause of a gradient that is `factor` times what it should be.
Cause cause_of_factor(double factor);
/// The mistake that explains the slopes at `point` between one input and one output, if a known one does.
Cause likely_cause(Subject& subject, Point& point, const Block& input, const Block& output, double step);

/// Narrows `range` to one position, each time keeping the half with the larger error.
template <class ErrorOf>
size_t worst_in(Range range, ErrorOf error_of) {
  while (range.size() > 1) {
    const Range low{range.begin, range.begin + range.size() / 2};
    const Range high{low.end, range.end};
    range = std::abs(error_of(low)) >= std::abs(error_of(high)) ? low : high;
  }
  return range.begin;
}

/// An entry of the Jacobian, in the unit of its input element.
struct Entry {
  size_t output;
  size_t element;
  double actual;
  double expected;
};

/// The verdict is `wrong_gradient` or `not_a_subgradient`. `source` leads up to the expected value in the message.
GradcheckReport report_of(const Subject& subject, GradVerdict verdict, const Entry& entry, const char* source,
                          const Cause& cause);

/// For a row whose gradient at `point` contradicts its slope, at `step`, along the inputs in `range`.
GradcheckReport wrong_gradient_report(Subject& subject, Point& point, const Row& row, Range range, double step);

/// An output whose gradient at a kink was not found among the convex combinations of the gradients nearby.
struct Miss {
  size_t output;
  Reals gradient;
  Reals nearest;
  /// The gradients of some of the smooth pieces.
  std::vector<Reals> pieces;
};

GradcheckReport missed_hull_report(const Subject& subject, const Miss& miss);

}  // namespace subgrad::detail::checker
