#include <subgrad/core/base/fail.hpp>
#include <subgrad/train/report/plot_marks.hpp>

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <vector>

namespace subgrad::detail {
namespace {

/// XML parsers limit the length of an attribute, and renderers slow down on a long path that crosses itself.
constexpr size_t points_per_path = 1000;
/// A line with more points than this has several to a pixel.
constexpr size_t crowded = 5000;

bool is_shown(Pixel point) { return !std::isnan(point.x); }
int64_t column_of(Pixel point) { return static_cast<int64_t>(point.x * 2); }

/// A coordinate, which is never negative, to a tenth of a pixel.
std::string tenths(double value) {
  const int64_t count = std::llround(value * 10);
  return std::to_string(count / 10) + '.' + static_cast<char>('0' + count % 10);
}

std::string command(char letter, Pixel point) { return letter + tenths(point.x) + ' ' + tenths(point.y); }

std::string path_element(const std::string& commands, std::string_view style, double width) {
  return text("<path ", style, " stroke-width=\"", width, "\" d=\"", commands, "\"/>\n");
}

/// Of each run of points in the same half pixel across, keeps the first, the highest, the lowest and the last, so that
/// no spike is lost. A gap inside such a run is too narrow to see.
std::vector<Pixel> thinned(std::span<const Pixel> points) {
  std::vector<Pixel> kept;
  for (size_t first = 0, last = 0; first < points.size(); first = ++last) {
    kept.push_back(points[first]);
    if (!is_shown(points[first])) continue;
    size_t top = first;
    size_t bottom = first;
    for (size_t i = first + 1; i < points.size(); ++i) {
      if (!is_shown(points[i])) continue;
      if (column_of(points[i]) != column_of(points[first])) break;
      if (points[i].y < points[top].y) top = i;
      if (points[i].y > points[bottom].y) bottom = i;
      last = i;
    }
    size_t latest = first;
    for (const size_t i : {std::min(top, bottom), std::max(top, bottom), last}) {
      if (i > latest) kept.push_back(points[latest = i]);
    }
  }
  return kept;
}

std::string strokes(std::span<const Pixel> points, std::string_view style) {
  std::string paths;
  std::vector<Pixel> alone;
  for (size_t start = 0; start < points.size(); start += points_per_path) {
    std::string commands;
    // Each path also takes the first point of the next, which joins them.
    const size_t end = std::min(start + points_per_path + 1, points.size());
    for (size_t i = start; i < end; ++i) {
      if (!is_shown(points[i])) continue;
      const bool follows = i > 0 && is_shown(points[i - 1]);
      const bool leads = i + 1 < points.size() && is_shown(points[i + 1]);
      if (follows || leads) {
        commands += command(follows && i > start ? 'L' : 'M', points[i]);
      } else {
        alone.push_back(points[i]);
      }
    }
    if (!commands.empty()) paths += path_element(commands, style, 1.6);
  }
  return paths + dot_marks(alone, style);
}

}  // namespace

std::string line_marks(std::span<const Pixel> points, std::string_view style) {
  return points.size() > crowded ? strokes(thinned(points), style) : strokes(points, style);
}

std::string dot_marks(std::span<const Pixel> points, std::string_view style) {
  std::vector<Pixel> dots;
  std::unordered_set<int64_t> taken;
  for (const Pixel point : points) {
    if (is_shown(point) && taken.insert(std::llround(point.x) << 32 | std::llround(point.y)).second) {
      dots.push_back(point);
    }
  }
  const double diameter = dots.size() <= 200 ? 6 : dots.size() <= 3000 ? 4 : 2;
  std::string paths;
  for (size_t start = 0; start < dots.size(); start += points_per_path) {
    std::string commands;
    // A stroke of no length with round ends is a dot, in a third of the text that a circle takes.
    for (size_t i = start; i < std::min(start + points_per_path, dots.size()); ++i) {
      commands += command('M', dots[i]) + "h0";
    }
    paths += path_element(commands, style, diameter);
  }
  return paths;
}

}  // namespace subgrad::detail
