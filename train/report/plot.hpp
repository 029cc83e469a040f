#pragma once

#include <subgrad/core/tensor.hpp>

#include <initializer_list>
#include <string>
#include <vector>

namespace subgrad {

struct PlotOptions {
  std::string title = {};
  std::string x_label = {};
  std::string y_label = {};
  /// On a log axis, a point at or below zero is left out, as a NaN is.
  bool log_x = false;
  bool log_y = false;
  /// Gives a unit the same length on both axes, so that shapes keep their form.
  bool equal_scales = false;
  /// In pixels, from 200 to 4,000.
  int width = 720;
  int height = 440;
};

/// The x or the y values of a series: a list, a vector, or a tensor of any dtype.
class Coordinates {
 public:
  Coordinates(std::initializer_list<double> values) : values_(values) {}
  template <class T>
  Coordinates(const std::vector<T>& values) : values_(values.begin(), values.end()) {}
  /// More than one axis whose size is not 1 is a `ShapeError`.
  Coordinates(const Tensor& values);

 private:
  friend class Plot;
  std::vector<double> values_;
};

namespace detail {

struct PlotSeries {
  std::string name;
  bool joined;
  std::vector<double> x;
  std::vector<double> y;
};

}  // namespace detail

/// A chart in SVG: `Plot({.title = "Loss"}).line("train", losses).save("loss.svg")`.
/// Each series gets a colour, and an entry in the legend unless its name is empty.
class Plot {
 public:
  explicit Plot(PlotOptions options = {});

  /// Joins the points in order; a NaN or an infinity leaves a gap. Unequal lengths are a `ShapeError`.
  Plot& line(std::string name, Coordinates x, Coordinates y);
  /// The same with x = 0, 1, 2 and so on.
  Plot& line(std::string name, Coordinates y);
  /// Draws a dot for each finite point.
  Plot& scatter(std::string name, Coordinates x, Coordinates y);

  std::string svg() const;
  /// Replaces the file in one step, so a viewer never sees half of it. A failure is an `IoError`.
  void save(const std::string& path) const;

 private:
  Plot& add(detail::PlotSeries series);

  PlotOptions options_;
  std::vector<detail::PlotSeries> series_;
};

}  // namespace subgrad
