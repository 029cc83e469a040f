#include <subgrad/io/atomic_file.hpp>
#include <subgrad/train/report/plot.hpp>
#include <subgrad/train/report/plot_svg.hpp>

#include <algorithm>
#include <numeric>

namespace subgrad {

using namespace detail;

Coordinates::Coordinates(const Tensor& values) {
  if (std::ranges::count(values.shape(), 1) < values.rank() - 1) {
    fail<ShapeError>("Plot: coordinates lie along one axis, but the tensor has shape ", values.shape());
  }
  values_ = values.to_vector<double>();
}

Plot::Plot(PlotOptions options) : options_(std::move(options)) {
  constexpr int shortest = 200;
  constexpr int longest = 4000;
  if (std::min(options_.width, options_.height) < shortest || std::max(options_.width, options_.height) > longest) {
    fail<ValueError>("Plot: the size is ", options_.width, " by ", options_.height, ", but each side must have ",
                     shortest, " to ", longest, " pixels");
  }
  if (options_.equal_scales && options_.log_x != options_.log_y) {
    fail<ValueError>("Plot: equal_scales cannot match a log axis with a linear one");
  }
}

Plot& Plot::line(std::string name, Coordinates x, Coordinates y) {
  return add({std::move(name), true, std::move(x.values_), std::move(y.values_)});
}

Plot& Plot::line(std::string name, Coordinates y) {
  std::vector<double> x(y.values_.size());
  std::iota(x.begin(), x.end(), 0.0);
  return add({std::move(name), true, std::move(x), std::move(y.values_)});
}

Plot& Plot::scatter(std::string name, Coordinates x, Coordinates y) {
  return add({std::move(name), false, std::move(x.values_), std::move(y.values_)});
}

Plot& Plot::add(PlotSeries series) {
  if (series.x.size() != series.y.size()) {
    fail<ShapeError>("Plot: the series \"", series.name, "\" has ", series.x.size(), " values of x, but ",
                     series.y.size(), " of y");
  }
  series_.push_back(std::move(series));
  return *this;
}

std::string Plot::svg() const { return plot_svg(options_, series_); }

void Plot::save(const std::string& path) const {
  AtomicFile file("Plot::save", path);
  file.write(svg());
  file.commit();
}

}  // namespace subgrad
