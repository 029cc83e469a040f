// Bracketing and zooming, after section 3.5 of Nocedal and Wright's Numerical Optimization, in one loop.

#include <subgrad/train/optim/line_search.hpp>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace subgrad::detail {
namespace {

constexpr double least_decrease = 1e-4;  // of what the starting slope promises
constexpr double most_slope = 0.9;       // of the starting slope
constexpr int most_tries = 25;

/// Where the cubic with the values and slopes of both points has its minimum: 0 at `a`, 1 at `b`. NaN if it has none.
double cubic_minimum(const LinePoint& a, const LinePoint& b) {
  const double width = b.distance - a.distance;
  const double linear = a.slope * width;
  const double cubic = (a.slope + b.slope) * width - 2 * (b.value - a.value);
  const double quadratic = b.value - a.value - linear - cubic;
  // This form of the root stays exact as the cubic term vanishes.
  const double divisor = quadratic + std::sqrt(quadratic * quadratic - 3 * cubic * linear);
  return divisor > 0 ? -linear / divisor : NAN;
}

/// The cubic's minimum, held between the shares `least` and `most` of the way from `a` to `b`.
double next_distance(const LinePoint& a, const LinePoint& b, double least, double most, double otherwise) {
  const double share = cubic_minimum(a, b);
  return std::lerp(a.distance, b.distance, std::isnan(share) ? otherwise : std::clamp(share, least, most));
}

}  // namespace

LinePoint wolfe_search(FunctionRef<LinePoint(double)> probe, const LinePoint& start, double first, double resolution) {
  LinePoint best = start;
  LinePoint previous = start;
  // Once it is known, an acceptable point lies between `best` and here.
  std::optional<LinePoint> bound;
  double distance = first;
  for (int tries = 0; tries < most_tries; ++tries) {
    LinePoint point = probe(distance);
    const bool finite = std::isfinite(point.value) && std::isfinite(point.slope);
    if (!finite || point.value > start.value + least_decrease * distance * start.slope || point.value >= best.value) {
      bound = std::move(point);
    } else if (std::abs(point.slope) <= -most_slope * start.slope) {
      return point;
    } else {
      if (point.slope * (bound ? bound->distance - distance : 1) >= 0) bound = best;
      previous = std::exchange(best, std::move(point));
    }
    if (bound && std::abs(bound->distance - best.distance) <= resolution) break;
    distance = bound ? next_distance(best, *bound, 0.1, 0.9, 0.25) : next_distance(previous, best, 2, 10, 10);
  }
  return best;
}

}  // namespace subgrad::detail
