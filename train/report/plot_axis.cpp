#include <subgrad/core/base/fail.hpp>
#include <subgrad/train/report/plot_axis.hpp>

#include <algorithm>
#include <cmath>
#include <iomanip>

namespace subgrad::detail {
namespace {

using Ticks = std::vector<PlotAxis::Tick>;

constexpr double largest = std::numeric_limits<double>::max();
constexpr double smallest = 1e-300;  // below it, a step between ticks could lose its digits

int exponent_of(double value) { return static_cast<int>(std::floor(std::log10(value) + 1e-9)); }

/// `value` down to its digit for 10^`last`, written out if 10^`first` is neither huge nor tiny.
std::string label_of(double value, int first, int last) {
  if (value == 0) return "0";
  if (first >= -4 && first <= 6)
    return text(std::setiosflags(std::ios::fixed), std::setprecision(std::max(0, -last)), value);
  const int decimals = std::max(0, exponent_of(std::abs(value)) - last);
  const std::string digits = text(std::setiosflags(std::ios::scientific), std::setprecision(decimals), value);
  const size_t split = digits.find('e');
  return text(digits.substr(0, split + 1), std::stoi(digits.substr(split + 1)));
}

/// The multiples of the finest step of 1, 2 or 5 times a power of ten that has at most `most` in the range.
Ticks even_ticks(double low, double high, int most, bool whole) {
  const int first = exponent_of(std::max(std::abs(low), std::abs(high)));
  int exponent = exponent_of(std::max((high / 2 - low / 2) / most, smallest));
  for (exponent = whole ? std::max(exponent, 0) : exponent;; ++exponent) {
    for (const double factor : {1, 2, 5}) {
      const double step = factor * std::pow(10.0, exponent);
      if (std::isinf(step)) return {};
      const auto begin = static_cast<int64_t>(std::ceil(low / step));
      const auto end = static_cast<int64_t>(std::floor(high / step));
      if (end - begin >= most) continue;
      Ticks ticks;
      for (int64_t i = begin; i <= end; ++i) ticks.push_back({i * step, label_of(i * step, first, exponent)});
      return ticks;
    }
  }
}

/// Each of `factors` times every `stride`th power of ten, between two logarithms.
Ticks decade_ticks(double low, double high, std::initializer_list<double> factors, int stride) {
  const bool plain = low > -5 && high < 7;
  Ticks ticks;
  for (auto exponent = static_cast<int>(std::floor(low)); exponent <= high; ++exponent) {
    if (exponent % stride != 0) continue;
    for (const double factor : factors) {
      const double place = exponent + std::log10(factor);
      const double value = factor * std::pow(10.0, exponent);
      if (place < low || place > high || value == 0 || std::isinf(value)) continue;
      ticks.push_back({value, plain ? label_of(value, 0, exponent) : text(factor, 'e', exponent)});
    }
  }
  return ticks;
}

Ticks log_ticks(double low, double high, int most) {
  Ticks ticks = decade_ticks(low, high, {1, 2, 5}, 1);
  if (ticks.size() < 3) {
    const auto power = [](double exponent) { return std::clamp(std::pow(10.0, exponent), smallest, largest); };
    return power(low) < power(high) ? even_ticks(power(low), power(high), most, false) : ticks;
  }
  if (std::ssize(ticks) > most) ticks = decade_ticks(low, high, {1, 3}, 1);
  for (const int stride : {1, 2, 3, 5, 10, 20, 50, 100, 200, 500}) {
    if (std::ssize(ticks) > most) ticks = decade_ticks(low, high, {1}, stride);
  }
  return ticks;
}

}  // namespace

bool PlotAxis::can_show(double value) const { return std::isfinite(value) && (!logarithmic_ || value > 0); }

double PlotAxis::scaled(double value) const { return logarithmic_ ? std::log10(value) : value; }

void PlotAxis::include(double value) {
  low_ = std::min(low_, scaled(value));
  high_ = std::max(high_, scaled(value));
  whole_ = whole_ && value == std::floor(value);
}

void PlotAxis::settle() {
  if (low_ > high_) {
    low_ = 0;
    high_ = 1;
  }
  const double size = std::max({std::abs(low_), std::abs(high_), logarithmic_ ? 1.0 : 0.0});
  // Values that differ only in their last few bits count as one.
  if (radius() > std::max(size * 1e-13, smallest * 100)) {
    widen(radius() * 1.08);
  } else if (logarithmic_ || size < smallest * 1000) {
    widen(1);
  } else {
    widen(std::max(size / 10, whole_ ? 1.0 : 0.0));
  }
  whole_ = whole_ && radius() >= 1;
}

void PlotAxis::widen(double new_radius) {
  if (new_radius <= radius()) return;
  const double middle = low_ / 2 + high_ / 2;
  const double bound = logarithmic_ ? 1000 : largest;
  low_ = std::max(middle - new_radius, -bound);
  high_ = std::min(middle + new_radius, bound);
}

Ticks PlotAxis::ticks(int most) const {
  return logarithmic_ ? log_ticks(low_, high_, most) : even_ticks(low_, high_, most, whole_);
}

}  // namespace subgrad::detail
