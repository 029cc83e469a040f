#pragma once

// A point near the inputs, at which a gradient is held against differences. What it evaluates serves every row.

#include <subgrad/check/gradcheck/subject.hpp>

#include <map>
#include <optional>
#include <tuple>

namespace subgrad::detail::checker {

/// How far from the inputs a point lies, and the step of the differences there.
struct Level {
  double radius;
  double step;
};

/// Where kinks are decided. Ties closer than its radius count as exact.
inline constexpr Level near_level{1e-5, 1e-8};

/// How many times the noise two values may differ by.
inline constexpr double noise_margin = 16;

/// The slopes of a row on either side of a point.
struct Slopes {
  double ahead;
  double behind;

  double central() const { return (ahead + behind) / 2; }
};

struct Finding {
  /// `unclear` is a mismatch that a kink within the step could explain.
  enum class Outcome : uint8_t { confirmed, wrong, unclear };

  Outcome outcome;
  /// The last step tried.
  double step = 0;
  /// The error that noise could hide at that step.
  double blur = 0;
};

class Point {
 public:
  /// The point at `level.radius` times `direction`, whose elements are at most about 1.
  Point(Subject& subject, Reals direction, Level level);

  const Reals& direction() const { return direction_; }
  const Evaluation& evaluation() const { return here_; }
  Reals gradient(const Row& row) { return subject_.gradient(here_, row); }

  /// The random direction of the differences.
  const Reals& line() const { return line_; }
  /// The slopes along the line, moving only the inputs in `range`.
  Slopes slopes(const Row& row, Range range, double step);
  /// The row's central slope along any other direction.
  double slope_along(const Row& row, RealSpan direction, double step);

  /// Holds `gradient` against the slopes along the line. `noise` is that of the row's value as known so far, and is
  /// raised to what it is here before any mismatch is believed.
  Finding compare(const Row& row, RealSpan gradient, Range range, double& noise);
  double noise(const Row& row);

  /// How much `gradient` would change between the inputs and here, were the function smooth on the way.
  Reals drift(const Row& row, RealSpan gradient);
  /// The values on the way here, one step from the inputs.
  const Reals& values_at_first_step();

 private:
  Reals offset() const { return scaled(level_.radius, direction_); }
  Reals line_within(Range range) const;
  bool holds_within(const Row& row, RealSpan gradient, Range range, double step, double allowed);
  double scatter(const Row& row, double step, double known_noise);
  Finding compare_once(const Row& row, RealSpan gradient, Range range, double noise);

  Subject& subject_;
  Level level_;
  Reals direction_;
  Reals line_;
  Evaluation here_;
  /// The change of each output ahead and behind, by range and step.
  std::map<std::tuple<size_t, size_t, double>, std::pair<Reals, Reals>> changes_;
  std::optional<Evaluation> one_step_further_;
  /// The measured noise of each output, by step.
  std::map<double, Reals> scatters_;
  Reals first_step_;
};

}  // namespace subgrad::detail::checker
