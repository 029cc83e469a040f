#include <subgrad/core/base/fail.hpp>
#include <subgrad/train/report/progress_line.hpp>

#include <algorithm>
#include <cmath>
#include <iomanip>

namespace subgrad::detail {
namespace {

constexpr int narrowest_bar = 5;
constexpr int widest_bar = 24;

std::string two_digits(int64_t value) { return text(std::setfill('0'), std::setw(2), value); }

/// "0:07", "12:05" or "3:00:41".
std::string clock_time(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e15));
  if (whole < 3600) return text(whole / 60, ':', two_digits(whole % 60));
  return text(whole / 3600, ':', two_digits(whole / 60 % 60), ':', two_digits(whole % 60));
}

std::string pace(const ProgressState& state) {
  if (state.done == 0 || state.seconds <= 0) return {};
  const double rate = state.done / state.seconds;
  const std::string speed =
      rate >= 1 ? text(std::setiosflags(std::ios::fixed), std::setprecision(rate < 100 ? 1 : 0), rate, " steps/s")
                : text(std::setiosflags(std::ios::fixed), std::setprecision(1), 1 / rate, " s/step");
  if (state.done == state.steps) return text("  ", speed, "  took ", clock_time(state.seconds));
  return text("  ", speed, "  ", clock_time((state.steps - state.done) / rate), " left");
}

std::string figures(const ProgressState& state) {
  const auto digits = static_cast<int>(std::to_string(state.steps).size());
  std::string line = text(std::setw(digits), state.done, '/', state.steps);
  for (const MetricTotal& metric : state.metrics) {
    line += text("  ", metric.name, ' ', std::setiosflags(std::ios::showpoint), std::setprecision(4),
                 metric.sum / metric.count);
  }
  return line + pace(state);
}

std::string heading(const ProgressState& state) { return state.label.empty() ? "" : state.label + "  "; }

}  // namespace

std::string plain_line(const ProgressState& state) { return heading(state) + figures(state); }

std::string bar_line(const ProgressState& state, int columns) {
  std::string line = plain_line(state);
  const int width = std::min(widest_bar, columns - static_cast<int>(line.size() + std::string("[] ").size()));
  if (width >= narrowest_bar) {
    const double share = state.steps == 0 ? 1 : static_cast<double>(state.done) / state.steps;
    std::string bar(static_cast<size_t>(share * width), '=');
    bar.resize(width, ' ');
    return line.insert(heading(state).size(), text('[', bar, "] "));
  }
  // A line that wraps cannot be redrawn. The cut must not fall inside a UTF-8 character.
  size_t end = std::min<size_t>(line.size(), columns);
  while (end > 0 && (line[end] & 0xC0) == 0x80) --end;
  return line.substr(0, end);
}

}  // namespace subgrad::detail
