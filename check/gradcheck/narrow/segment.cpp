#include <subgrad/check/gradcheck/narrow/segment.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

constexpr size_t close_intervals = 8;
/// Where an output's stairs keep in step with those of its input, as for `tanh` near 0, its rounding errors do not
/// average out. Up to this share of a gap may remain, and less the more stairs it climbs.
constexpr double beat = 0.12;

/// The share by which a right gradient may be off at every point of a path, as when a constant in it is rounded.
/// bfloat16 gets the least that is safe, since an error of 1% is hardly more than its epsilon.
double steady_rounding(const Grid& grid) {
  return std::max(grid.subject().tolerance(), (grid.dtype() == DType::bfloat16 ? 0.75 : 3) * grid.epsilon());
}

/// The values and the claimed slopes at evenly spaced points of a path, from its start to its end.
struct Samples {
  Reals move;
  std::vector<Reals> values = {};
  Reals slopes = {};
  /// The gradient in the middle.
  Reals gradient = {};
  /// For each element, the total of its gradient's abrupt changes from point to point.
  Reals variation = {};
  /// For each element, its gradient at the end less that at the start.
  Reals net = {};
};

Samples sample(const Grid& grid, const Path& path, size_t intervals) {
  Samples samples{minus(path.end, path.start)};
  for (double& move : samples.move) move = std::isfinite(move) ? move : 0;  // an infinite input stays where it is
  samples.variation.resize(grid.size());
  Reals previous;
  for (size_t i = 0; i <= intervals; ++i) {
    const Evaluation at = grid.evaluate(grid.moved(path.start, static_cast<double>(i) / intervals, samples.move));
    Reals gradient = grid.gradient(at, path.weights);
    samples.values.push_back(at.values);
    samples.slopes.push_back(dot(gradient, samples.move));
    for (size_t k = 0; k < previous.size(); ++k) {
      const double change = std::abs(gradient[k] - previous[k]);
      if (change > 0.4 * std::max(std::abs(gradient[k]), std::abs(previous[k]))) samples.variation[k] += change;
    }
    if (i == 0) samples.net = gradient;
    if (i == intervals) samples.net = minus(gradient, samples.net);
    if (2 * i == intervals) samples.gradient = gradient;
    previous = std::move(gradient);
  }
  return samples;
}

double simpson(const Reals& slopes) {
  double total = 0;
  for (size_t i = 1; i < slopes.size(); i += 2) total += slopes[i - 1] + 4 * slopes[i] + slopes[i + 1];
  return total / (3 * static_cast<double>(slopes.size() - 1));
}

Reals differences(Reals values, int order) {
  for (; order > 0; --order) {
    for (size_t i = 0; i + 1 < values.size(); ++i) values[i] = values[i + 1] - values[i];
    values.pop_back();
  }
  return values;
}

double total_magnitude(const Reals& values) {
  double total = 0;
  for (const double value : values) total += std::abs(value);
  return total;
}

Segment summarize(const Grid& grid, const Probe& probe, const Path& path, const Samples& samples) {
  Segment segment{path.side};
  segment.claimed = path.side * simpson(samples.slopes);
  segment.bend = total_magnitude(differences(samples.slopes, 2));

  // Errors of the same sign add up under aligned weights, and partly cancel under random ones.
  const auto total = [&](const Reals& errors) { return probe.is_aligned ? total_magnitude(errors) : 3 * norm(errors); };
  // An output that moves by few of its own gaps is rounded the same way at every segment.
  Reals gaps;
  Reals stuck;
  Reals stuck_weights;
  Reals coarse;
  Reals all_gaps;
  for (size_t j = 0; j < path.weights.size(); ++j) {
    const double weight = path.weights[j];
    if (weight == 0) continue;
    const double first = samples.values.front()[j];
    const double change = samples.values.back()[j] - first;
    const double gap = grid.gap_at(std::max(std::abs(first), std::abs(first + change)));
    segment.measured += path.side * weight * change;
    all_gaps.push_back(weight * gap);
    if (change != 0) gaps.push_back(weight * gap);
    if (std::abs(change) < 2 * gap) {
      stuck.push_back(weight * gap);
      stuck_weights.push_back(weight);
    } else {
      coarse.push_back(weight * gap * std::min(beat, gap / std::abs(change)));
    }
  }
  segment.noise = 0.2 * norm(gaps);

  Reals terms;
  Reals underflows;
  // A point of the path that is rounded to the grid may land on the other side of a kink.
  Reals misplaced;
  double largest_input = 1;
  for (size_t i = 0; i < grid.size(); ++i) {
    if (samples.move[i] == 0) continue;
    terms.push_back(samples.gradient[i] * samples.move[i]);
    underflows.push_back(grid.gap_at(0) * samples.move[i]);
    misplaced.push_back(samples.variation[i] * grid.gap_at(path.start[i]) / 2);
    largest_input = std::max(largest_input, std::abs(path.start[i]));
  }
  const double size = std::max(std::abs(segment.claimed), (probe.is_aligned ? 1 : 3) * norm(terms));
  segment.allowance =
      std::hypot(steady_rounding(grid) * size, total(stuck) + total(coarse), total(misplaced)) + total(underflows);
  segment.worst_rounding = 4 * (total(all_gaps) + grid.epsilon() * (largest_input * total(path.weights) + 4 * size));
  segment.hidden = grid.epsilon() * largest_input * (2 + total(stuck_weights));
  // A path that the grid rounds away shows nothing.
  if (terms.empty()) segment.measured = NAN;
  return segment;
}

/// The rounding of the inputs that reaches an output which changes by `change`, whatever its gradient claims. Where
/// many inputs feed one output, their roundings partly cancel.
class InputRounding {
 public:
  InputRounding(const Grid& grid, const Probe& probe) {
    const auto used = [](const Reals& all) { return static_cast<double>(all.size() - std::ranges::count(all, 0.0)); };
    share_ = grid.epsilon() / probe.step / std::sqrt(std::max(1.0, used(probe.move) / used(probe.weights)));
  }

  double operator()(double change) const { return share_ * std::abs(change); }

 private:
  double share_;
};

/// The rounding error to expect in the weighted sum, from that of the outputs and of the inputs.
double expected_noise(const Grid& grid, const Probe& probe, const Path& path, const Samples& samples) {
  const InputRounding from_inputs(grid, probe);
  Reals errors;
  for (size_t j = 0; j < path.weights.size(); ++j) {
    if (path.weights[j] == 0) continue;
    const double last = samples.values.back()[j];
    errors.push_back(path.weights[j] * grid.gap_at(last));
    errors.push_back(path.weights[j] * from_inputs(last - samples.values.front()[j]));
  }
  for (size_t i = 0; i < grid.size(); ++i) {
    if (samples.move[i] != 0) errors.push_back(samples.gradient[i] * grid.gap_at(path.end[i]));
  }
  return norm(errors);
}

/// The weighted total of the outputs' jumps. At a kink an output's increment lies between those before and after it,
/// and at a jump it stands out from both.
double total_of_jumps(const Grid& grid, const Probe& probe, const Path& path, const Samples& samples, double noise) {
  const Reals beyond = grid.evaluate(grid.moved(path.end, 1.0 / close_intervals, samples.move)).values;
  const Reals& centre = grid.subject().centre().values;
  // How many intervals lie between the inputs and the start.
  Reals lead = minus(path.start, grid.origin());
  for (double& part : lead) part = std::isfinite(part) ? part : 0;
  const double lead_intervals = close_intervals * norm(lead) / norm(samples.move);
  const double typical = noise / norm(path.weights);

  const InputRounding from_inputs(grid, probe);
  double total = 0;
  std::array<double, close_intervals + 2> increments{};
  Reals changes(close_intervals + 1);
  for (size_t j = 0; j < path.weights.size(); ++j) {
    if (path.weights[j] == 0) continue;
    const double first = samples.values.front()[j];
    const double last = samples.values.back()[j];
    increments.front() = (first - centre[j]) / lead_intervals;
    for (size_t i = 1; i <= close_intervals; ++i) increments[i] = samples.values[i][j] - samples.values[i - 1][j];
    increments.back() = std::isfinite(beyond[j]) ? beyond[j] - last : increments[close_intervals - 1];
    for (size_t i = 0; i < changes.size(); ++i) changes[i] = std::abs(increments[i + 1] - increments[i]);
    const double own = grid.gap_at(std::max(std::abs(first), std::abs(last))) + from_inputs(last - first);
    const double ordinary = 2 * (own + typical) + 4 * median(changes);
    for (size_t i = 1; i <= close_intervals; ++i) {
      const auto [low, high] = std::minmax(increments[i - 1], increments[i + 1]);
      const double excess = std::max(low - increments[i], increments[i] - high);
      if (excess > ordinary) total += std::abs(path.weights[j]) * excess;
    }
  }
  return total;
}

}  // namespace

Path draw_path(const Grid& grid, const Probe& probe, int side, bool far) {
  Reals lengths(grid.size());
  for (double& length : lengths) length = grid.rng().between(0.6, 1.4);
  const double lead = grid.rng().between(0.1, far ? std::max(3.0, 0x1p-5 / probe.step) : 0.5);
  Reals move(grid.size());
  Reals to_start(grid.size());
  for (size_t i = 0; i < grid.size(); ++i) {
    if (probe.move[i] == 0) continue;
    move[i] = side * probe.move[i] * lengths[probe.is_rigid ? 0 : probe.leaders.empty() ? i : probe.leaders[i]];
    to_start[i] = std::copysign(std::max(lead * std::abs(move[i]), grid.least_move(i)), move[i]);
  }
  Reals start = grid.moved(grid.origin(), 1, to_start);
  Reals end = grid.moved(start, 1, move);
  return {std::move(start), std::move(end), grid.shaken(probe.weights), side};
}

Segment measure(const Grid& grid, const Probe& probe, const Path& path) {
  Segment segment = summarize(grid, probe, path, sample(grid, path, 2));
  segment.allowance = std::hypot(segment.allowance, segment.bend / 4);
  return segment;
}

Segment measure_closely(const Grid& grid, const Probe& probe, const Path& path) {
  const Samples samples = sample(grid, path, close_intervals);
  Segment segment = summarize(grid, probe, path, samples);
  if (!std::isfinite(segment.error())) return segment;
  const double noise = expected_noise(grid, probe, path, samples);
  // A kink misleads Simpson's rule by about half its change of slope over one interval. It shows in differences of
  // either order, while a curve shows less in the third and noise less in the second.
  const double kinks = std::min(segment.bend, total_magnitude(differences(samples.slopes, 3))) / (2 * close_intervals);
  segment.jumps = total_of_jumps(grid, probe, path, samples, noise);
  segment.allowance = std::hypot(segment.allowance, kinks) + 2 * segment.jumps;
  Reals spikes;
  for (size_t i = 0; i < grid.size(); ++i) {
    if (samples.move[i] == 0 || samples.variation[i] == 0) continue;
    segment.abrupt.push_back(i);
    // A gradient that shoots up and comes back may have passed a pole.
    const double spike = std::max(0.0, samples.variation[i] - std::abs(samples.net[i]));
    spikes.push_back(spike * samples.move[i] / close_intervals);
  }
  segment.allowance += probe.is_aligned ? total_magnitude(spikes) : norm(spikes);

  // Many jumps in one output look like a slope, but a ragged one.
  Reals residuals;
  for (size_t i = 0; i < close_intervals; ++i) {
    double change = 0;
    for (size_t j = 0; j < path.weights.size(); ++j) {
      if (path.weights[j] != 0) change += path.weights[j] * (samples.values[i + 1][j] - samples.values[i][j]);
    }
    residuals.push_back(change - (samples.slopes[i] + samples.slopes[i + 1]) / (2 * close_intervals));
  }
  // These are third differences of the values, which multiply the variance of noise by 20.
  const double scatter = norm(differences(residuals, 2)) / std::sqrt(20.0 * (close_intervals - 2));
  segment.is_ragged = !(scatter <= noise + kinks + std::abs(segment.error()) / 400);
  return segment;
}

}  // namespace subgrad::detail::checker
