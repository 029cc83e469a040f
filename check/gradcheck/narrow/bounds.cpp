#include <subgrad/check/gradcheck/diagnosis.hpp>
#include <subgrad/check/gradcheck/narrow/bounds.hpp>
#include <subgrad/check/gradcheck/nearby.hpp>
#include <subgrad/core/base/fail.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace subgrad::detail::checker {
namespace {

constexpr size_t pairs = 3;
/// How many of the entries that look worst are examined one by one.
constexpr size_t suspects = 6;

/// Moves each element by 1 to 8 roundings either way. Up to 16 equal elements all end up apart.
Reals small_move(const Grid& grid, const std::vector<size_t>& firsts) {
  std::vector<size_t> slots(grid.size());
  Reals move(grid.size());
  for (size_t i = 0; i < grid.size(); ++i) {
    size_t& slot = slots[firsts[i]];
    slot = (firsts[i] == i ? static_cast<size_t>(grid.rng().between(0, 16)) : slot + 7) % 16;
    move[i] = grid.least_move(i) * (static_cast<double>(slot) - (slot < 8 ? 8 : 7));
  }
  return move;
}

/// The values that an entry of the gradient takes nearby.
class Interval {
 public:
  void add(double value) {
    if (!std::isfinite(value)) return;
    low_ = std::min(low_, value);
    high_ = std::max(high_, value);
  }

  double nearest(double value) const { return low_ <= high_ ? std::clamp(value, low_, high_) : value; }

  /// How far `value` lies outside, beyond what curvature and the `rounding` of a gradient of that size explain.
  double excess(double value, double rounding) const {
    if (low_ > high_) return 0;
    const double size = std::max({std::abs(low_), std::abs(high_), std::abs(value)});
    return std::abs(value - nearest(value)) - (high_ - low_) / 4 - rounding * size;
  }

 private:
  double low_ = INFINITY;
  double high_ = -INFINITY;
};

/// The share by which two gradients may differ through rounding alone.
double rounding_of(const Grid& grid) { return std::max(10 * grid.subject().tolerance(), 16 * grid.epsilon()); }

}  // namespace

Surroundings::Surroundings(const Grid& grid)
    : grid_(grid),
      weights_(grid.shaken(grid.rng().weights(grid.subject().output_count()))),
      gradient_(grid.gradient(grid.subject().centre(), weights_)) {
  for (size_t i = 0; i < grid.size(); ++i) {
    if (!std::isfinite(gradient_[i]))
      throw Stop{not_finite_report("the gradient for " + grid.subject().input_element(i), gradient_[i], "at")};
  }
  const std::vector<size_t> firsts = grid.first_equals(false);
  while (moves_.size() < 2 * pairs) {
    moves_.push_back(moves_.size() % 2 == 0 ? small_move(grid, firsts) : scaled(-1, moves_.back()));
    points_.push_back(grid.evaluate(grid.moved(grid.origin(), 1, moves_.back())));
    gradients_.push_back(grid.gradient(points_.back(), weights_));
  }
}

std::vector<bool> Surroundings::kinked() const {
  const double typical = norm(gradient_) / std::sqrt(grid_.size());
  std::vector<bool> kinked(grid_.size());
  for (const Reals& nearby : gradients_) {
    for (size_t i = 0; i < grid_.size(); ++i) {
      const double size = std::max({std::abs(gradient_[i]), std::abs(nearby[i]), typical / 4});
      if (std::abs(nearby[i] - gradient_[i]) > size / 4) kinked[i] = true;
    }
  }
  return kinked;
}

/// An output jumps if it changes more on the way to a point than on any way that goes on three times as far.
std::optional<GradcheckReport> Surroundings::find_jump() const {
  const Reals& centre = grid_.subject().centre().values;
  const double typical = norm(centre) / std::sqrt(centre.size());
  Reals further(centre.size());
  for (size_t k = 0; k < points_.size(); ++k) {
    const Reals values = grid_.evaluate(grid_.moved(grid_.origin(), 4, moves_[k])).values;
    for (size_t j = 0; j < centre.size(); ++j) {
      const double change = std::abs(values[j] - points_[k].values[j]);
      further[j] = std::isfinite(change) ? std::max(further[j], change) : INFINITY;
    }
  }
  Reals shifts(grid_.size());
  for (size_t i = 0; i < shifts.size(); ++i) shifts[i] = gradient_[i] * grid_.least_move(i);
  const double noise = grid_.gap_at(typical) + norm(shifts) / norm(weights_);
  for (size_t j = 0; j < centre.size(); ++j) {
    const auto jumps = [&](const Evaluation& point) {
      return std::abs(point.values[j] - centre[j]) > 2 * further[j] + 8 * (grid_.gap_at(centre[j]) + noise);
    };
    if (std::ranges::count_if(points_, jumps) < 2) continue;
    const double change = std::ranges::find_if(points_, jumps)->values[j] - centre[j];
    return GradcheckReport{GradVerdict::jump, text(grid_.subject().output_element(j), " jumps by ", change,
                                                   " at or next to these inputs, or is too steep to tell")};
  }
  return std::nullopt;
}

/// A power of two changes no digit, so rounding follows it exactly, short of underflow.
void Surroundings::require_linear_backward() const {
  constexpr double factor = -4;
  for (const Evaluation* at : {&grid_.subject().centre(), &points_.front()}) {
    const Reals expected = scaled(factor, grid_.gradient(*at, weights_));
    const Reals actual = grid_.gradient(*at, scaled(factor, weights_));
    const Reals error = minus(actual, expected);
    const double underflow = 64 * grid_.gap_at(0) * std::sqrt(grid_.size() + weights_.size());
    if (!all_finite(error) || norm(error) <= std::max(rounding_of(grid_), 0.1) * norm(expected) + underflow) continue;
    const size_t element = largest_at(error);
    throw Stop{
        {GradVerdict::upstream_mishandled,
         text("the gradient is not linear in the upstream gradient, which a rule may be ignoring or altering\nfor ",
              grid_.subject().input_element(element), ", ", factor, " times an upstream gradient gives ",
              actual[element], ", and ", factor, " times its gradient is ", expected[element])}};
  }
}

void Surroundings::require_within_bounds() const {
  Reals excesses(grid_.size());
  for (size_t i = 0; i < grid_.size(); ++i) {
    Interval interval;
    for (const Reals& nearby : gradients_) interval.add(nearby[i]);
    excesses[i] = std::max(0.0, interval.excess(gradient_[i], rounding_of(grid_))) * grid_.subject().scales()[i];
  }
  for (size_t round = 0; round < suspects; ++round) {
    const size_t element = largest_at(excesses);
    if (excesses[element] == 0) return;
    excesses[element] = 0;
    examine_entry(element);
  }
}

/// A sum of subgradients need not be a subgradient of the sum, so only the row of a single output can convict.
void Surroundings::examine_entry(size_t element) const {
  const Evaluation& centre = grid_.subject().centre();
  std::vector<Evaluation> alone;
  const auto move_alone = [&](double roundings) {
    Reals move(grid_.size());
    move[element] = roundings * grid_.least_move(element);
    for (const double side : {1, -1}) alone.push_back(grid_.evaluate(grid_.moved(grid_.origin(), side, move)));
  };
  const auto excess_alone = [&](const Reals& weights) {
    Interval interval;
    for (const Evaluation& at : alone) interval.add(grid_.gradient(at, weights)[element]);
    return interval.excess(grid_.gradient(centre, weights)[element], rounding_of(grid_));
  };
  move_alone(1);
  if (excess_alone(weights_) <= 0) return;
  const auto only = [&](Range outputs) {
    Reals weights(weights_.size());
    std::ranges::copy(outputs.of(weights_), weights.begin() + outputs.begin);
    return weights;
  };
  const size_t output =
      worst_in({0, weights_.size()}, [&](Range outputs) { return std::max(0.0, excess_alone(only(outputs))); });
  Reals single(weights_.size());
  single[output] = 1;

  for (const double roundings : {2, 4, 8}) move_alone(roundings);
  // A steep function of a zero shows its slope only much closer in.
  if (grid_.origin()[element] == 0) move_alone(0x1p-10);
  Interval interval;
  for (const std::vector<Evaluation>* points : {&std::as_const(alone), &points_}) {
    for (const Evaluation& at : *points) {
      const Reals gradient = grid_.gradient(at, single);
      interval.add(gradient[element]);
      // Few points are tried, so what an equal element takes at one of them, this one could take at another.
      for (size_t i = 0; i < grid_.size(); ++i) {
        if (gradient[i] != 0 && grid_.origin()[i] == grid_.origin()[element]) interval.add(gradient[i]);
      }
    }
  }
  const Reals gradient = grid_.gradient(centre, single);
  const double actual = gradient[element];
  const double nearest = interval.nearest(actual);
  double largest = 0;
  for (size_t i = 0; i < grid_.size(); ++i)
    largest = std::max(largest, std::abs(gradient[i]) * grid_.subject().scales()[i]);
  const double scale = grid_.subject().scales()[element];
  if (interval.excess(actual, 0) <= rounding_of(grid_) * std::max(largest / scale, std::abs(nearest))) return;
  if (is_steep(element, output, alone, std::abs(actual - nearest))) return;
  if (!stays_outside(element, single, nearest)) return;
  throw Stop{report_of(grid_.subject(), GradVerdict::not_a_subgradient,
                       {output, element, actual * scale, nearest * scale}, "the nearest gradient next to them has",
                       {})};
}

/// Beside a kink the slope is steady, and leads back to the value at the inputs. If not, a steeper one lies closer in,
/// as it does for a layer norm of equal elements.
bool Surroundings::is_steep(size_t element, size_t output, const std::vector<Evaluation>& alone, double miss) const {
  Reals single(weights_.size());
  single[output] = 1;
  const double centre = grid_.subject().centre().values[output];
  for (size_t side = 0; side < 2; ++side) {
    const double slope = grid_.gradient(alone[side], single)[element];
    const double drift = std::abs(grid_.gradient(alone[side + 2], single)[element] - slope);
    const double change = std::abs(alone[side].values[output] - centre);
    const double explained = 2 * std::abs(slope) * grid_.least_move(element) + 8 * grid_.gap_at(centre);
    if (!(drift < std::min(miss / 8, std::abs(slope) / 4 + miss / 32) && change <= explained)) return true;
  }
  return false;
}

/// A fault stays while the kink does. Rounding changes with the upstream gradient and with the other elements.
bool Surroundings::stays_outside(size_t element, const Reals& weights, double nearest) const {
  const double miss = grid_.gradient(grid_.subject().centre(), weights)[element] - nearest;
  if (std::abs(miss) < 16 * grid_.gap_at(0)) return false;
  for (const Reals& all : moves_) {
    Reals move = all;
    for (size_t i = 0; i < move.size(); ++i) {
      if (std::abs(grid_.origin()[i]) == std::abs(grid_.origin()[element])) move[i] = 0;
    }
    const Reals shaken = grid_.shaken(weights);
    const Reals gradient = grid_.gradient(grid_.evaluate(grid_.moved(grid_.origin(), 0.5, move)), shaken);
    if (!((gradient[element] / norm(shaken) - nearest) / miss > 0.5)) return false;
  }
  return true;
}

}  // namespace subgrad::detail::checker
