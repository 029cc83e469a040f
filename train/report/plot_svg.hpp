#pragma once

#include <subgrad/train/report/plot.hpp>

namespace subgrad::detail {

/// Lays out the frame, the labels and the legend, and draws the series.
std::string plot_svg(const PlotOptions& options, const std::vector<PlotSeries>& series);

}  // namespace subgrad::detail
