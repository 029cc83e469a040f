#include <subgrad/check/gradcheck/reals.hpp>
#include <subgrad/core/base/split_mix.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::checker {

double dot(RealSpan a, RealSpan b) {
  // Separate totals, since the compiler may not reorder one.
  constexpr size_t lanes = 4;
  double totals[lanes] = {};
  const size_t whole = a.size() - a.size() % lanes;
  for (size_t i = 0; i < whole; i += lanes) {
    for (size_t lane = 0; lane < lanes; ++lane) totals[lane] += a[i + lane] * b[i + lane];
  }
  for (size_t i = whole; i < a.size(); ++i) totals[0] += a[i] * b[i];
  return totals[0] + totals[1] + totals[2] + totals[3];
}

double norm(RealSpan values) {
  const double squares = dot(values, values);
  if (values.empty() || std::isnormal(squares) || std::isnan(squares)) return std::sqrt(squares);
  const double largest = std::abs(values[largest_at(values)]);
  if (largest == 0) return 0;
  double total = 0;
  for (const double value : values) total += (value / largest) * (value / largest);
  return largest * std::sqrt(total);
}

size_t largest_at(RealSpan values) {
  const auto smaller = [](double a, double b) { return std::abs(a) < std::abs(b); };
  return std::max_element(values.begin(), values.end(), smaller) - values.begin();
}

double median(Reals values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

bool all_finite(RealSpan values) {
  return std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); });
}

Reals scaled(double factor, RealSpan a) {
  Reals result(a.size());
  for (size_t i = 0; i < a.size(); ++i) result[i] = factor * a[i];
  return result;
}

Reals plus(RealSpan a, double factor, RealSpan b) {
  Reals result(a.size());
  for (size_t i = 0; i < a.size(); ++i) result[i] = a[i] + factor * b[i];
  return result;
}

uint64_t Rng::bits() { return scrambled(state_ += split_mix_step); }

double Rng::between(double low, double high) { return low + (high - low) * 0x1p-53 * (bits() >> 11); }

Reals Rng::weights(size_t count) {
  Reals values(count);
  for (double& value : values) {
    value = between(-1, 1);
    value += std::copysign(0.5, value);
  }
  return values;
}

Reals Rng::spread(size_t count) {
  // An even number of slots puts zero on a border, and spare ones let a few values all have the same sign.
  const size_t half = count / 2 + 4;
  Reals slots(2 * half);
  for (size_t i = 0; i < slots.size(); ++i) {
    slots[i] = (i + between(0.25, 0.75)) / half - 1;
    std::swap(slots[i], slots[bits() % (i + 1)]);
  }
  slots.resize(count);
  return slots;
}

}  // namespace subgrad::detail::checker
