#include <subgrad/check/gradcheck/diagnosis.hpp>
#include <subgrad/check/gradcheck/narrow/explain.hpp>
#include <subgrad/check/gradcheck/narrow/probes.hpp>
#include <subgrad/core/base/fail.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

using Positions = std::vector<size_t>;

template <class Keep>
Positions positions_where(size_t count, Keep keep) {
  Positions positions;
  for (size_t i = 0; i < count; ++i) {
    if (keep(i)) positions.push_back(i);
  }
  return positions;
}

/// Halves `candidates` down to one. `error_of` is given which of all `count` positions a half holds.
template <class ErrorOf>
size_t worst_of(const Positions& candidates, size_t count, ErrorOf error_of) {
  return candidates[worst_in({0, candidates.size()}, [&](Range half) {
    std::vector<bool> held(count);
    for (size_t i = half.begin; i < half.end; ++i) held[candidates[i]] = true;
    return error_of(held);
  })];
}

/// A measured factor in the few digits that a half float bears out.
Cause cause_of_rough_factor(double factor) {
  if (std::abs(std::abs(factor) - 1) > 0.1 || factor < 0) {
    if (std::abs(factor - std::round(factor)) < 0.02 * std::abs(factor)) return cause_of_factor(std::round(factor));
  }
  return cause_of_factor(std::abs(factor) < 0.1 ? factor : std::round(factor * 100) / 100);
}

class Explanation {
 public:
  Explanation(const Grid& grid, const Contradiction& found)
      : grid_(grid), found_(found), probe_(found.probe), output_(worst_output()), path_(found.path) {
    path_.weights.assign(path_.weights.size(), 0);
    path_.weights[output_] = 1;
  }

  GradcheckReport report() const {
    const Positions moved =
        positions_where(grid_.size(), [&](size_t i) { return path_.end[i] != path_.start[i] && leader_of(i) == i; });
    const size_t leader =
        worst_of(moved, grid_.size(), [&](const auto& held) { return measure(grid_, probe_, along(held)).error(); });
    std::vector<bool> held(grid_.size());
    held[leader] = true;
    if (probe_.leaders.empty()) return wrong_gradient(leader);
    const size_t element = most_kinked(leader);
    std::optional<GradcheckReport> tie = wrong_tie(element, measure_closely(grid_, probe_, along(held)));
    return tie ? std::move(*tie) : wrong_gradient(element);
  }

 private:
  /// The first element that moves of those that are tied to `element`.
  size_t leader_of(size_t element) const { return leaders_[element]; }

  std::vector<size_t> moving_leaders() const {
    std::vector<size_t> firsts(grid_.size(), grid_.size());
    std::vector<size_t> leaders;
    for (size_t i = 0; i < grid_.size(); ++i) {
      size_t& first = firsts[probe_.leaders.empty() ? i : probe_.leaders[i]];
      if (first == grid_.size() && probe_.move[i] != 0) first = i;
      leaders.push_back(probe_.move[i] != 0 ? first : i);
    }
    return leaders;
  }

  size_t worst_output() const {
    const Reals& weights = found_.path.weights;
    const Positions weighed = positions_where(weights.size(), [&](size_t j) { return weights[j] != 0; });
    return worst_of(weighed, weights.size(), [&](const auto& held) {
      Path path = found_.path;
      for (size_t j = 0; j < weights.size(); ++j) path.weights[j] = held[j] ? weights[j] : 0;
      return measure(grid_, probe_, path).error();
    });
  }

  /// The path for the worst output, with only the elements of the `held` leaders moving.
  Path along(const std::vector<bool>& held) const {
    Path path = path_;
    for (size_t i = 0; i < grid_.size(); ++i) path.end[i] = held[leader_of(i)] ? path.end[i] : path.start[i];
    return path;
  }

  /// Among the elements that `leader` leads, one on which the output depends, and at a kink if there is one.
  size_t most_kinked(size_t leader) const {
    const Positions tied = positions_where(grid_.size(), [&](size_t i) { return leader_of(i) == leader; });
    Reals move(grid_.size());
    for (const size_t i : tied) move[i] = probe_.move[i] * grid_.rng().between(-0.5, 0.5);
    const Reals change = minus(grid_.gradient(grid_.evaluate(grid_.moved(grid_.origin(), 1, move)), path_.weights),
                               grid_.gradient(grid_.subject().centre(), path_.weights));
    const size_t element = *std::ranges::max_element(tied, {}, [&](size_t i) { return std::abs(change[i]); });
    if (change[element] != 0) return element;
    return worst_of(tied, grid_.size(), [&](const auto& held) {
      for (const size_t i : tied) move[i] = held[i] ? probe_.move[i] : 0;
      const auto change_at = [&](double side) {
        const double value = grid_.evaluate(grid_.moved(grid_.origin(), side, move)).values[output_];
        return std::abs(value - grid_.subject().centre().values[output_]);
      };
      return change_at(1) + change_at(-1);
    });
  }

  /// The report if `element` lies at a kink, and alone has the right slope on both sides of it.
  std::optional<GradcheckReport> wrong_tie(size_t element, const Segment& together) const {
    Probe alone{Reals(grid_.size()), path_.weights, probe_.step, true};
    alone.move[element] = std::abs(probe_.move[element]);
    const double share = (std::abs(together.error()) - together.allowance) /
                         std::max(std::abs(together.claimed), std::abs(together.measured));
    if (!(share > 16 * grid_.epsilon())) return std::nullopt;
    Reals slopes;
    double error = 0;
    for (const int side : {1, -1}) {
      Path path = draw_path(grid_, alone, side);
      path.weights = path_.weights;
      const Segment segment = measure(grid_, alone, path);
      const double length = std::abs(path.end[element] - path.start[element]);
      slopes.push_back(segment.measured / length);
      error = std::max(error, (std::abs(segment.error()) + segment.noise) / length);
    }
    const double steeper = slopes[largest_at(slopes)];
    if (!(std::abs(slopes[0] - slopes[1]) > std::abs(steeper) / 4 && error < share * std::abs(steeper) / 2))
      return std::nullopt;

    const double factor = together.claimed / together.measured;
    const double actual = grid_.gradient(grid_.subject().centre(), path_.weights)[element];
    const bool is_scaled = std::isnormal(factor) && actual != 0;
    Cause cause = std::isfinite(factor) ? cause_of_rough_factor(factor) : Cause{};
    if (factor > 1.9 && std::abs(factor - std::round(factor)) < 0.02 * factor) cause.words += as_if_ties_all;
    const double scale = grid_.subject().scales()[element];
    return report_of(grid_.subject(), GradVerdict::not_a_subgradient,
                     {output_, element, actual * scale, (is_scaled ? actual / factor : steeper) * scale},
                     "the slope of the tied elements together calls for", cause);
  }

  GradcheckReport wrong_gradient(size_t element) const {
    Path path = path_;
    path.end = path.start;
    path.end[element] = path_.end[element];
    const Segment segment = measure(grid_, probe_, path);
    const double length = path.side * (path.end[element] - path.start[element]);
    double actual = segment.claimed / length;
    double expected = segment.measured / length;
    const Tally& tally = found_.tally;
    const char* source = "differences give";
    if (!(std::abs(segment.error()) > segment.allowance + 16 * segment.noise) && tally.claimed != 0) {
      // Rounding hides the error in any one entry, so the largest stands for them all.
      Reals gradient = grid_.gradient(grid_.evaluate(path.start), path.weights);
      for (size_t i = 0; i < gradient.size(); ++i) gradient[i] = probe_.move[i] != 0 ? gradient[i] : 0;
      element = largest_at(gradient);
      actual = gradient[element];
      expected = actual * tally.measured / tally.claimed;
      source = "differences over many elements and steps suggest";
    }
    const double scale = grid_.subject().scales()[element];
    return report_of(grid_.subject(), GradVerdict::wrong_gradient, {output_, element, actual * scale, expected * scale},
                     source, cause(element));
  }

  Cause cause(size_t element) const {
    Subject& subject = grid_.subject();
    const Block& input = subject.input_block(element);
    const Block& output = subject.output_block(output_);
    if (grid_.dtype() == DType::float32) {
      Point point(subject, subject.rng().spread(subject.size()), {4 * probe_.step, probe_.step});
      Cause cause = likely_cause(subject, point, input, output, probe_.step);
      if (cause.kind != GradCause::unknown) return cause;
    }
    // A factor is the cause if it explains random probes too.
    const double factor = found_.tally.claimed / found_.tally.measured;
    if (!std::isfinite(factor)) return {};
    for (int round = 0; round < 6; ++round) {
      const Probe probe = random_probe(grid_, {input.range, output.range}, {probe_.step, Scaling::relative});
      const Segment segment = measure(grid_, probe, draw_path(grid_, probe, 1));
      const double allowed = (4 * segment.allowance + 16 * segment.noise + segment.bend) * (1 + std::abs(factor));
      if (std::abs(segment.claimed - factor * segment.measured) > allowed) return {};
    }
    return cause_of_rough_factor(factor);
  }

  const Grid& grid_;
  const Contradiction& found_;
  const Probe& probe_;
  std::vector<size_t> leaders_ = moving_leaders();
  size_t output_;
  /// The worst path, with the worst output alone.
  Path path_;
};

}  // namespace

GradcheckReport explain(const Grid& grid, const Contradiction& found) { return Explanation(grid, found).report(); }

}  // namespace subgrad::detail::checker
