#include <subgrad/check/gradcheck/noise.hpp>
#include <subgrad/check/gradcheck/point.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

using Outcome = Finding::Outcome;

/// Among many ties a kink often lies within the first step, so shorter ones are tried.
constexpr double step_divisors[] = {1, 3, 10, 30, 100};
/// The shortest step that shows the rounding of float32, which code may use out of sight.
constexpr double coarse_step = 1e-6;
/// A slope that swings may be back at its value at both ends of a step, but hardly at this many random places in it.
constexpr int places_within_step = 64;

}  // namespace

Point::Point(Subject& subject, Reals direction, Level level)
    : subject_(subject),
      level_(level),
      direction_(std::move(direction)),
      line_(subject.rng().weights(subject.size())),
      here_(subject.evaluate(offset())) {}

Reals Point::line_within(Range range) const {
  Reals move(line_.size());
  std::copy_n(line_.begin() + range.begin, range.size(), move.begin() + range.begin);
  return move;
}

/// Whether the gradient claims the same slope all along the step. A difference is the mean of the slope over its step,
/// so it says nothing against a gradient that changes there: across kinks, or in a steep function.
bool Point::holds_within(const Row& row, RealSpan gradient, Range range, double step, double allowed) {
  const Reals move = line_within(range);
  const auto holds_at = [&](double distance) {
    const Reals there = subject_.gradient(subject_.evaluate(plus(offset(), distance, move)), row);
    return std::abs(dot(minus(there, gradient), move)) < allowed;
  };
  bool holds = holds_at(step) && holds_at(-step);
  // A stream of its own leaves the directions of later points as they would be.
  Rng places(subject_.problem().options.seed);
  for (int i = 0; holds && i < places_within_step; ++i) holds = holds_at(places.between(-step, step));
  return holds;
}

Slopes Point::slopes(const Row& row, Range range, double step) {
  const auto [entry, is_new] = changes_.try_emplace({range.begin, range.end, step});
  auto& [ahead, behind] = entry->second;
  if (is_new) {
    const Reals move = line_within(range);
    ahead = minus(subject_.evaluate(plus(offset(), step, move)).values, here_.values);
    behind = minus(here_.values, subject_.evaluate(plus(offset(), -step, move)).values);
  }
  return {row.of(ahead) / step, row.of(behind) / step};
}

double Point::slope_along(const Row& row, RealSpan direction, double step) {
  const Reals ahead = subject_.evaluate(plus(offset(), step, direction)).values;
  return row.of(minus(ahead, subject_.evaluate(plus(offset(), -step, direction)).values)) / (2 * step);
}

Finding Point::compare_once(const Row& row, RealSpan gradient, Range range, double noise) {
  const double claimed = dot(range.of(gradient), range.of(line_));
  const double allowed = subject_.tolerance() * std::max(norm(range.of(gradient)), 1e-3 * norm(gradient));
  double earlier = NAN;  // the slope at the last step, if that was a clear mismatch
  for (const double divisor : step_divisors) {
    const double step = level_.step / divisor;
    const double blur = noise_margin * noise / step;
    const Slopes found = slopes(row, range, step);
    const double error = std::abs(found.central() - claimed);
    if (error <= allowed + blur) return {Outcome::confirmed, step, blur};
    const bool clear = error > allowed + blur + 4 * std::abs(found.ahead - found.behind);
    if (clear && std::abs(found.central() - earlier) < error / 4 && holds_within(row, gradient, range, step, error / 4))
      return {Outcome::wrong, step, blur};
    earlier = clear ? found.central() : NAN;
  }
  return {Outcome::unclear};
}

Finding Point::compare(const Row& row, RealSpan gradient, Range range, double& noise) {
  if (!all_finite(gradient) || !std::isfinite(row.of(here_.values))) return {Outcome::unclear};
  // The inputs are rounded too, each by a share of its unit.
  const double least = subject_.least_noise(here_, row) + epsilon_of(DType::float64) * norm(gradient);
  const Finding first = compare_once(row, gradient, range, std::max(noise, least));
  if (first.outcome == Outcome::confirmed) return first;
  noise = std::max(noise, this->noise(row));
  return compare_once(row, gradient, range, std::max(noise, least));
}

double Point::scatter(const Row& row, double step, double known_noise) {
  const auto [entry, is_new] = scatters_.try_emplace(step);
  if (is_new) entry->second = measured_noise(subject_, direction_, level_.radius, step);
  const double found = norm(row.terms(entry->second));
  // Swings that are too fast for this step would pass for noise, and hide a wrong gradient.
  const bool swings = found > noise_margin * known_noise && step > level_.step / 30 &&
                      slope_explains(found, subject_, row, direction_, level_.radius, step);
  return swings ? scatter(row, step / 10, known_noise) : found;
}

double Point::noise(const Row& row) {
  const double known = std::max(subject_.least_noise(here_, row), carried_noise(subject_, offset(), row));
  const double fine = std::max(known, scatter(row, level_.step, known));
  return level_.step < coarse_step ? std::max(fine, scatter(row, coarse_step, known)) : fine;
}

Reals Point::drift(const Row& row, RealSpan gradient) {
  if (!one_step_further_) one_step_further_ = subject_.evaluate(plus(offset(), level_.step, direction_));
  return scaled(level_.radius / level_.step, minus(subject_.gradient(*one_step_further_, row), gradient));
}

const Reals& Point::values_at_first_step() {
  if (first_step_.empty()) first_step_ = subject_.evaluate(scaled(level_.step, direction_)).values;
  return first_step_;
}

}  // namespace subgrad::detail::checker
