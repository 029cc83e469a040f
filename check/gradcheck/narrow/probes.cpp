#include <subgrad/check/gradcheck/narrow/probes.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

double sign_of(double value) { return value > 0 ? 1 : value < 0 ? -1 : 0; }

/// How far each of `inputs` goes; the others stay.
Reals lengths_of(const Grid& grid, Range inputs, Reach reach) {
  Reals lengths = scales_of(grid.origin(), reach.scaling);
  for (size_t i = 0; i < lengths.size(); ++i)
    lengths[i] *= i >= inputs.begin && i < inputs.end && std::isfinite(grid.origin()[i]) ? reach.step : 0;
  return lengths;
}

Reals random_weights(const Grid& grid, Range outputs) {
  Reals weights(grid.subject().output_count());
  std::ranges::copy(grid.rng().weights(outputs.size()), weights.begin() + outputs.begin);
  return weights;
}

/// Weighs each output by the sign of its change. One that hardly changes would add only noise, and is left out.
Probe with_aligned_weights(const Grid& grid, Range outputs, Reals move, double step) {
  const Reals& centre = grid.subject().centre().values;
  Reals weights(centre.size());
  for (const double side : {1.0, -1.0}) {
    const Reals values = grid.evaluate(grid.moved(grid.origin(), side, move)).values;
    for (size_t j = outputs.begin; j < outputs.end; ++j) {
      const double change = side * (values[j] - centre[j]);
      if (weights[j] == 0 && std::abs(change) > 4 * grid.gap_at(centre[j])) weights[j] = sign_of(change);
    }
  }
  if (norm(weights) == 0) weights = random_weights(grid, outputs);
  return {std::move(move), std::move(weights), step, true};
}

/// The gradient of a random sum at the inputs and on either side, since it may be zero at a kink.
Reals gradient_around(const Grid& grid, Range outputs, const Reals& lengths) {
  const Reals weights = grid.shaken(random_weights(grid, outputs));
  Reals move = grid.rng().weights(grid.size());
  for (size_t i = 0; i < move.size(); ++i) move[i] *= lengths[i];
  Reals total = grid.gradient(grid.subject().centre(), weights);
  for (const double side : {0.25, -0.25}) {
    const Reals gradient = grid.gradient(grid.evaluate(grid.moved(grid.origin(), side, move)), weights);
    if (all_finite(gradient)) total = plus(total, 1, gradient);
  }
  return total;
}

/// Moves up those elements of `chosen` that are equal to another of them.
std::optional<Probe> shift_of_ties(const Grid& grid, Reach reach, const std::vector<bool>& chosen) {
  std::vector<size_t> leaders = grid.first_equals(false);
  std::vector<size_t> counts(grid.size());
  for (size_t i = 0; i < grid.size(); ++i) counts[leaders[i]] += chosen[i] ? 1 : 0;
  Reals move = lengths_of(grid, {0, grid.size()}, reach);
  for (size_t i = 0; i < grid.size(); ++i) move[i] = chosen[i] && counts[leaders[i]] > 1 ? move[i] : 0;
  if (norm(move) == 0) return std::nullopt;
  Probe probe = with_aligned_weights(grid, {0, grid.subject().output_count()}, std::move(move), reach.step);
  probe.leaders = std::move(leaders);
  return probe;
}

/// Changes magnitudes at random. Zeros stay, and elements of equal magnitude stay so, as a maximum of them needs.
std::optional<Probe> stretch_of_ties(const Grid& grid, Reach reach) {
  std::vector<size_t> leaders = grid.first_equals(true);
  const Reals signs = grid.rng().weights(grid.size());
  Reals move = lengths_of(grid, {0, grid.size()}, reach);
  bool is_special = false;
  for (size_t i = 0; i < grid.size(); ++i) {
    move[i] *= sign_of(grid.origin()[i]) * sign_of(signs[leaders[i]]);
    is_special = is_special || leaders[i] != i || grid.origin()[i] == 0;
  }
  if (!is_special || norm(move) == 0) return std::nullopt;
  return Probe{std::move(move), random_weights(grid, {0, grid.subject().output_count()}), reach.step, false,
               std::move(leaders)};
}

}  // namespace

Probe aligned_probe(const Grid& grid, Part part, Reach reach, Heading heading) {
  Reals move = lengths_of(grid, part.inputs, reach);
  if (heading == Heading::outward) {
    for (size_t i = 0; i < move.size(); ++i) move[i] = std::copysign(move[i], grid.origin()[i]);
  } else if (heading == Heading::uphill) {
    const Reals gradient = gradient_around(grid, part.outputs, move);
    if (norm(part.inputs.of(gradient)) > 0) {
      for (size_t i = 0; i < move.size(); ++i) move[i] *= sign_of(gradient[i]);
    }
  }
  Probe probe = with_aligned_weights(grid, part.outputs, std::move(move), reach.step);
  probe.is_rigid = heading != Heading::uphill;
  return probe;
}

Probe random_probe(const Grid& grid, Part part, Reach reach) {
  Reals move = lengths_of(grid, part.inputs, reach);
  for (double& length : move) length *= sign_of(grid.rng().between(-1, 1));
  return {std::move(move), random_weights(grid, part.outputs), reach.step, false};
}

Probe thinned_probe(const Grid& grid, Part part, const Probe& safe) {
  Reals move = safe.move;
  for (double& length : move) length = grid.rng().between(-1, 1) > 0 ? length : 0;
  return {norm(move) > 0 ? move : safe.move, random_weights(grid, part.outputs), safe.step, false};
}

std::vector<Probe> tie_probes(const Grid& grid, Reach reach, const std::vector<bool>& kinked) {
  std::vector<Probe> probes;
  // The kinks alone come first, since one wrong tie is lost among thousands of elements that are equal by chance.
  for (std::optional<Probe> probe :
       {shift_of_ties(grid, reach, kinked), shift_of_ties(grid, reach, std::vector<bool>(grid.size(), true)),
        stretch_of_ties(grid, reach), stretch_of_ties(grid, reach)}) {
    if (probe) probes.push_back(std::move(*probe));
  }
  return probes;
}

}  // namespace subgrad::detail::checker
