#include <subgrad/core/base/fail.hpp>
#include <subgrad/io/xml_text.hpp>
#include <subgrad/train/report/plot_axis.hpp>
#include <subgrad/train/report/plot_marks.hpp>
#include <subgrad/train/report/plot_svg.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace subgrad::detail {
namespace {

using Ticks = std::vector<PlotAxis::Tick>;

constexpr double margin = 14;
constexpr double row_height = 20;
constexpr double sample_width = 30;  // of a series' sample in the legend, with the space after it

/// The viewer picks the font, so this is a generous guess, in pixels at the usual size.
double byte_width(unsigned char byte) {
  const bool continues_a_character = (byte & 0xC0U) == 0x80;
  return continues_a_character ? 0 : byte >= 0xE0 ? 13 : 7.6;
}

double width_of(std::string_view words) {
  double width = 0;
  for (const char byte : words) width += byte_width(byte);
  return width;
}

double widest_label(const Ticks& ticks) {
  double widest = 0;
  for (const PlotAxis::Tick& tick : ticks) widest = std::max(widest, width_of(tick.label));
  return widest;
}

std::string shortened(std::string_view words, double room) {
  if (width_of(words) <= room + 0.5) return std::string(words);
  size_t end = 0;
  for (double used = width_of("\u2026"); end < words.size() && (used += byte_width(words[end])) <= room;) ++end;
  return text(words.substr(0, end), "\u2026");
}

/// Okabe and Ito's colours, which the colour-blind can tell apart. Once they run out, lines get dashes.
std::string style_of(size_t index, bool joined) {
  constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};
  constexpr std::array dashes{"", R"( stroke-dasharray="7 5")", R"( stroke-dasharray="1 4")"};
  return text("stroke=\"", colours.at(index % colours.size()), '"',
              joined ? dashes.at(index / colours.size() % dashes.size()) : R"( stroke-opacity="0.8")");
}

class Drawing {
 public:
  Drawing(const PlotOptions& options, const std::vector<PlotSeries>& series)
      : options_(options), series_(series), x_(options.log_x), y_(options.log_y) {
    fit_axes();
    lay_out();
  }

  std::string svg() && {
    svg_ = text(R"(<svg xmlns="http://www.w3.org/2000/svg" width=")", options_.width, R"(" height=")", options_.height,
                R"(" viewBox="0 0 )", options_.width, ' ', options_.height,
                R"(" font-family="sans-serif" font-size="12" fill="#222">)", '\n',
                R"(<rect width="100%" height="100%" fill="#fff"/>)", '\n');
    draw_axes();
    draw_titles();
    for (size_t i = 0; i < series_.size(); ++i) draw_marks("series", i, pixels_of(series_[i]));
    draw_legend();
    return std::move(svg_) + "</svg>\n";
  }

 private:
  bool can_show(const PlotSeries& series, size_t i) const {
    return x_.can_show(series.x[i]) && y_.can_show(series.y[i]);
  }

  void fit_axes() {
    for (const PlotSeries& series : series_) {
      for (size_t i = 0; i < series.x.size(); ++i) {
        // A run whose loss turned to NaN should show how long it went on.
        if (series.joined ? x_.can_show(series.x[i]) : can_show(series, i)) x_.include(series.x[i]);
        if (can_show(series, i)) y_.include(series.y[i]);
      }
    }
    x_.settle();
    y_.settle();
  }

  void lay_out() {
    double longest_name = 0;
    for (size_t i = 0; i < series_.size(); ++i) {
      if (!series_[i].name.empty()) named_.push_back(i);
      longest_name = std::max(longest_name, width_of(series_[i].name));
    }
    name_room_ = std::min(longest_name, options_.width * 0.3 - sample_width);
    top_ = margin + (options_.title.empty() ? 0 : 26);
    bottom_ = options_.height - margin - 16 - (options_.x_label.empty() ? 0 : row_height);
    right_ = options_.width - margin - (named_.empty() ? margin : margin + sample_width + name_room_);
    place_left_edge();
    if (!options_.equal_scales) return;
    // A wider y axis may have longer labels, which leave less room for x.
    equalise_scales();
    place_left_edge();
    equalise_scales();
  }

  void place_left_edge() {
    left_ = margin + (options_.y_label.empty() ? 0 : row_height) + widest_label(y_ticks()) + 6;
    left_ = std::round(std::min(left_, options_.width * 0.4));
  }

  void equalise_scales() {
    const double per_pixel = std::max(x_.radius() / (right_ - left_), y_.radius() / (bottom_ - top_));
    x_.widen(per_pixel * (right_ - left_));
    y_.widen(per_pixel * (bottom_ - top_));
  }

  Ticks y_ticks() const { return y_.ticks(std::clamp(static_cast<int>((bottom_ - top_) / 44), 4, 12)); }

  /// As many as have room for their labels.
  Ticks x_ticks() const {
    for (int most = 11;; --most) {
      Ticks ticks = x_.ticks(most);
      double gap = right_ - left_;
      for (size_t i = 1; i < ticks.size(); ++i) gap = std::min(gap, x_of(ticks[i].value) - x_of(ticks[i - 1].value));
      if (most == 2 || widest_label(ticks) + margin <= gap) return ticks;
    }
  }

  double x_of(double value) const { return std::lerp(left_, right_, x_.share(value)); }
  double y_of(double value) const { return std::lerp(bottom_, top_, y_.share(value)); }

  std::vector<Pixel> pixels_of(const PlotSeries& series) const {
    std::vector<Pixel> pixels(series.x.size(), {std::numeric_limits<double>::quiet_NaN(), 0});
    for (size_t i = 0; i < pixels.size(); ++i) {
      if (can_show(series, i)) pixels[i] = {x_of(series.x[i]), y_of(series.y[i])};
    }
    return pixels;
  }

  void draw_text(std::string_view attributes, double x, double y, std::string_view words) {
    if (words.empty()) return;
    svg_ += text("<text ", attributes, " x=\"", x, "\" y=\"", y, "\">", xml_text(words), "</text>\n");
  }

  void draw_axes() {
    std::string grid;
    for (const auto& [value, label] : x_ticks()) {
      grid += text('M', x_of(value), ' ', top_, 'V', bottom_);
      draw_text(R"(class="x-tick" text-anchor="middle")", x_of(value), bottom_ + 17, label);
    }
    for (const auto& [value, label] : y_ticks()) {
      grid += text('M', left_, ' ', y_of(value), 'H', right_);
      draw_text(R"(class="y-tick" text-anchor="end" dy="4")", left_ - 6, y_of(value), label);
    }
    svg_ += text(R"(<path stroke="#e4e4e4" d=")", grid, "\"/>\n", R"(<path fill="none" stroke="#888" d="M)", left_, ' ',
                 top_, 'H', right_, 'V', bottom_, 'H', left_, "Z\"/>\n");
  }

  void draw_titles() {
    const double middle = (left_ + right_) / 2;
    const double room = 2 * std::min(middle, options_.width - middle);
    draw_text(R"(text-anchor="middle" font-size="15")", middle, margin + 14, shortened(options_.title, room * 12 / 15));
    draw_text(R"(text-anchor="middle")", middle, options_.height - margin, shortened(options_.x_label, room));
    draw_text(R"svg(text-anchor="middle" transform="rotate(-90)")svg", -(top_ + bottom_) / 2, margin + 9,
              shortened(options_.y_label, bottom_ - top_));
  }

  void draw_marks(std::string_view role, size_t index, const std::vector<Pixel>& pixels) {
    const bool joined = series_[index].joined;
    svg_ += text("<g class=\"", role, R"(" fill="none" stroke-linecap="round" stroke-linejoin="round">)", '\n',
                 (joined ? line_marks : dot_marks)(pixels, style_of(index, joined)), "</g>\n");
  }

  void draw_legend() {
    const auto rows = static_cast<size_t>((bottom_ - top_) / row_height);
    const double x = right_ + margin;
    for (size_t row = 0; row < named_.size(); ++row) {
      const double y = top_ + row_height * (row + 0.5);
      if (row + 1 == rows && named_.size() > rows) {
        return draw_text(R"(dy="4")", x, y, text("+", named_.size() - row, " more"));
      }
      const PlotSeries& series = series_[named_[row]];
      draw_marks("sample", named_[row],
                 series.joined ? std::vector<Pixel>{{x, y}, {x + 22, y}} : std::vector<Pixel>{{x + 11, y}});
      draw_text(R"(dy="4")", x + sample_width, y, shortened(series.name, name_room_));
    }
  }

  const PlotOptions& options_;
  const std::vector<PlotSeries>& series_;
  PlotAxis x_;
  PlotAxis y_;
  std::vector<size_t> named_;  // the series in the legend
  double name_room_ = 0;
  // The edges of the frame.
  double left_ = 0;
  double right_ = 0;
  double top_ = 0;
  double bottom_ = 0;
  std::string svg_;
};

}  // namespace

std::string plot_svg(const PlotOptions& options, const std::vector<PlotSeries>& series) {
  return Drawing(options, series).svg();
}

}  // namespace subgrad::detail
