#pragma once

#include <subgrad/core/base/shape.hpp>

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>

namespace subgrad {

/// What a gradient check concluded; see docs/gradcheck.md.
enum class GradVerdict : uint8_t {
  // Passed, from the strongest claim to the weakest.
  smooth,             ///< the gradient is the derivative
  subgradient,        ///< at a kink, it is a convex combination of the gradients that meet there
  right_op_by_op,     ///< each op is right alone; the whole is not shown to be a subgradient
  right_as_recorded,  ///< right for the ops that the function ran, rerun in float64 without its C++ code
  // Failed.
  wrong_gradient,       ///< differences contradict it where the function is smooth
  upstream_mishandled,  ///< it is not linear in the upstream gradient
  not_a_subgradient,    ///< at a kink of the named op, no convex combination gives it
  tape_differs,         ///< the recorded ops describe another function than the one that was run
  // Undecided.
  not_finite,        ///< a NaN or an infinity
  jump,              ///< the function is not continuous here
  not_repeatable,    ///< two calls with the same inputs differ
  too_noisy,         ///< rounding hides the slope
  unconfirmed,       ///< no difference could be trusted, or the recorded ops could not be rerun
  nothing_to_check,  ///< no floating result depends on a floating input
  budget_spent,      ///< more kinks, or a wider tie, than `effort` allows
  // Passed, and weaker than the passes above.
  right_to_precision,  ///< right as far as float32 or half arithmetic can show; see `GradcheckReport::precision`
};

/// The likely mistake behind a wrong gradient.
enum class GradCause : uint8_t { unknown, sign_flipped, constant_factor, graph_cut, order_reversed, strides_ignored };

const char* name_of(GradVerdict verdict);
const char* name_of(GradCause cause);
std::ostream& operator<<(std::ostream& out, GradVerdict verdict);
std::ostream& operator<<(std::ostream& out, GradCause cause);

/// One entry of the Jacobian that is wrong: that of an element of an output for an element of an input.
struct GradMismatch {
  size_t input = 0;
  Ints index = {};
  size_t output = 0;
  Ints output_index = {};
  /// What the backward pass gave.
  double actual = 0;
  /// What differences give; at a kink, the entry of the nearest subgradient found.
  double expected = 0;
  GradCause cause = GradCause::unknown;
};

struct GradcheckReport {
  GradVerdict verdict = GradVerdict::nothing_to_check;
  /// What was found, a line for each fact.
  std::string message = {};
  /// The op at fault. It is empty if no op fails on its own, as when a hook or `item()` is the cause.
  std::string op = {};
  std::optional<GradMismatch> mismatch = std::nullopt;
  /// Under `right_to_precision`, the relative error in the gradient that would have been seen. Otherwise it is 0.
  double precision = 0;

  /// Exactly one of these three holds.
  bool passed() const {
    return verdict <= GradVerdict::right_as_recorded || verdict == GradVerdict::right_to_precision;
  }
  bool failed() const { return !passed() && !undecided(); }
  bool undecided() const { return verdict >= GradVerdict::not_finite && verdict <= GradVerdict::budget_spent; }
};

/// `passed`, `failed` or `undecided`, the verdict, and the message.
std::ostream& operator<<(std::ostream& out, const GradcheckReport& report);

}  // namespace subgrad
