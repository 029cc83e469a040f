#pragma once

#include <limits>
#include <string>
#include <vector>

namespace subgrad::detail {

/// The range of one axis of a plot. Give it the values with `include`, then call `settle`.
class PlotAxis {
 public:
  struct Tick {
    double value;
    std::string label;
  };

  explicit PlotAxis(bool logarithmic) : logarithmic_(logarithmic) {}

  bool can_show(double value) const;
  void include(double value);
  /// Adds a margin, and gives a range to an axis with one value or none.
  void settle();

  /// Half of the range, since the whole may overflow. On a log axis it counts decades.
  double radius() const { return high_ / 2 - low_ / 2; }
  /// Grows the range about its middle, if it is smaller.
  void widen(double new_radius);

  /// From 0 at the start of the axis to 1 at its end.
  double share(double value) const { return (scaled(value) / 2 - low_ / 2) / radius(); }
  /// Round values within the range: at most `most` of them, which must be 2 or more.
  std::vector<Tick> ticks(int most) const;

 private:
  double scaled(double value) const;

  bool logarithmic_;
  bool whole_ = true;  // whether all values are integers, such as epochs
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
};

}  // namespace subgrad::detail
