#pragma once

// The first stage: gradients at points around the inputs, where the function is smooth, held against differences.

#include <subgrad/check/gradcheck/point.hpp>

#include <array>
#include <deque>

namespace subgrad::detail::checker {

/// The gradient of a row at one point, confirmed there.
struct Piece {
  Point* point;
  Reals gradient;
};

/// The gradients of one row of the Jacobian at points near the inputs, and how precisely they could be measured.
struct NearbyGradients {
  Row row;
  /// The gradient at the inputs themselves, which is still to be judged.
  Reals gradient = {};
  std::vector<Piece> pieces = {};
  /// The largest norm among the pieces.
  double size = 0;
  /// The rounding error in the row's value.
  double noise = 0;
  /// The error that noise could hide in the gradient, if that is too much for a pass; else 0.
  double blur = 0;
  /// Why the row cannot be decided, if it cannot.
  std::optional<GradcheckReport> doubt = std::nullopt;
};

/// The report for a value or a gradient that is not finite; `where` is "at" or "next to".
GradcheckReport not_finite_report(const std::string& what, double value, const char* where);

class Neighbourhood {
 public:
  /// Throws `Stop` if a value nearby is not finite.
  explicit Neighbourhood(Subject& subject);

  Subject& subject() const { return subject_; }
  /// The points of `near_level`, in opposite pairs.
  std::deque<Point>& points() { return points_at(0); }

  /// Throws `Stop` if a gradient is wrong.
  NearbyGradients sample(Row row);
  /// Compares `gradient` at `point` along all inputs at once. Throws `Stop` if it is wrong.
  Finding confirm(Point& point, NearbyGradients& samples, const Reals& gradient);
  /// Whether the function has a derivative at the inputs themselves, and it is the row's gradient. Throws `Stop` if it
  /// has another, as it can next to a tie.
  bool is_derivative(NearbyGradients& samples);

 private:
  /// Wider levels see through more noise.
  static constexpr std::array<Level, 3> levels{near_level, {1e-3, 1e-6}, {1e-2, 1e-4}};

  struct Sweep {
    std::vector<Piece> pieces = {};
    double size = 0;
    double blur = 0;
  };

  std::deque<Point>& points_at(size_t level);
  Finding confirm(Point& point, NearbyGradients& samples, const Reals& gradient, Range range);
  Sweep sweep(size_t level, NearbyGradients& samples);
  bool is_only_rounding(const NearbyGradients& samples);
  std::optional<GradcheckReport> find_jump(NearbyGradients& samples, double blur);

  Subject& subject_;
  std::array<std::deque<Point>, levels.size()> points_;
  std::deque<Point> central_;
  std::deque<Point> innermost_;
};

}  // namespace subgrad::detail::checker
