#include <subgrad/check/gradcheck/narrow/trial.hpp>
#include <subgrad/check/gradcheck/noise.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

constexpr size_t first_segments = 4;
constexpr size_t most_segments = 64;
/// In standard errors: a mismatch that earns more segments, one that earns close ones, and one that is hardly missed.
constexpr double odd = 2;
constexpr double suspicious = 3.5;
constexpr double noticed = 5;

template <class Keep>
Tally tally_of(const std::vector<Segment>& segments, Keep keep) {
  Tally tally;
  Reals errors;
  Reals noises;
  for (const Segment& segment : segments) {
    if (!keep(segment)) continue;
    tally.claimed += segment.claimed;
    tally.measured += segment.measured;
    tally.allowance += segment.allowance;
    tally.hidden += segment.hidden;
    tally.worst_rounding += segment.worst_rounding;
    errors.push_back(segment.error());
    noises.push_back(segment.noise);
  }
  if (errors.size() < 2) return {};
  tally.count = errors.size();
  const auto count = static_cast<double>(tally.count);
  for (double* sum : {&tally.claimed, &tally.measured, &tally.allowance, &tally.hidden, &tally.worst_rounding})
    *sum /= count;
  for (double& error : errors) error -= tally.error();
  // A few errors may agree by chance, so their scatter counts as no less than rounding must cause.
  tally.spread = std::max(norm(errors) / std::sqrt(count * (count - 1)), norm(noises) / count);
  return tally;
}

/// All segments, those of each side, and the straighter ones. A fault may lie on one side only, and so may a kink.
std::array<Tally, 4> tallies_of(const Grid& grid, const std::vector<Segment>& segments) {
  if (segments.empty()) return {};
  Reals bends;
  for (const Segment& segment : segments) bends.push_back(segment.bend);
  const double middle = median(bends);
  // A slight bend is rounding, and to choose by it would choose the errors too.
  const auto is_straight = [&](const Segment& segment) {
    return segment.bend < middle || segment.bend < 32 * grid.epsilon() * std::abs(segment.claimed);
  };
  return {tally_of(segments, [](const Segment&) { return true; }),
          tally_of(segments, [](const Segment& segment) { return segment.side > 0; }),
          tally_of(segments, [](const Segment& segment) { return segment.side < 0; }), tally_of(segments, is_straight)};
}

/// The fewer the segments, the less their scatter is known, so the more standard errors it takes.
bool is_beyond_doubt(const Tally& tally) {
  if (tally.count < 6) return false;
  const double deviations = 3 + 48 / static_cast<double>(tally.count);
  return std::abs(tally.error()) > deviations * tally.spread && tally.is_off_by(deviations / 2);
}

/// A value inside the kernel that hardly moves is rounded alike on all paths nearby. Only paths further out tell.
bool may_be_steady_rounding(const Tally& tally) { return std::abs(tally.error()) < tally.worst_rounding; }

/// Where a kernel is nearly flat, as `log(1 + exp(x))` is far below 0, its values may miss the change altogether. So
/// may those of a function whose other ops round it away, as in `(1e9 + y) - 1e9`.
bool may_be_cancellation(const Grid& grid, const Probe& probe, const Tally& tally) {
  if (std::abs(tally.error()) > tally.signal() / 8 && tally.signal() < tally.hidden) return true;
  if (grid.subject().problem().narrow->is_one_kernel) return false;
  Row row;
  for (size_t j = 0; j < probe.weights.size(); ++j) {
    if (probe.weights[j] == 0) continue;
    row.outputs.push_back(j);
    row.weights.push_back(probe.weights[j]);
  }
  const double coherence = probe.is_aligned ? std::sqrt(row.outputs.size()) : 1;
  const double carried = coherence * carried_noise(grid.subject(), Reals(grid.size()), row);
  return carried > tally.signal() / 8 && std::abs(tally.error()) < 4 * carried;
}

/// Where a gradient changes abruptly the value may jump too, as under a threshold. In a sum of many elements such jumps
/// pass for a slope, so some of those elements are moved alone.
bool hides_jumps(const Grid& grid, const Probe& probe, const Path& path, const std::vector<size_t>& abrupt) {
  const size_t count = std::min<size_t>(abrupt.size(), 4);
  for (size_t k = 0; k < count; ++k) {
    const size_t element = abrupt[k * abrupt.size() / count];
    Probe alone{Reals(grid.size()), probe.weights, probe.step, true};
    alone.move[element] = probe.move[element];
    Path own{grid.origin(), grid.origin(), path.weights, path.side};
    own.start[element] = path.start[element];
    own.end[element] = path.end[element];
    const Segment segment = measure_closely(grid, alone, own);
    if (segment.jumps > std::abs(segment.error()) / 4) return true;
  }
  return false;
}

}  // namespace

double Tally::signal() const { return std::max(std::abs(claimed), std::abs(measured)); }

bool Tally::is_off_by(double deviations) const { return std::abs(error()) > allowance + deviations * spread; }

Trial::Trial(const Grid& grid, Probe probe) : grid_(grid), probe_(std::move(probe)) {
  extend_to(first_segments);
  settle();
}

bool Trial::is_constant() const {
  return is_finite() && std::ranges::all_of(segments_, [](const Segment& segment) {
           return segment.claimed == 0 && segment.measured == 0;
         });
}

bool Trial::is_off_by(double deviations) const {
  return std::ranges::any_of(tallies_of(grid_, segments_),
                             [&](const Tally& tally) { return tally.is_off_by(deviations); });
}

void Trial::extend_to(size_t count) {
  for (; drawn_ < count; ++drawn_) {
    const Segment segment = measure(grid_, probe_, draw_path(grid_, probe_, drawn_ % 2 == 0 ? 1 : -1));
    if (std::isfinite(segment.error() + segment.allowance)) segments_.push_back(segment);
  }
}

void Trial::settle() {
  while (is_off_by(odd)) {
    if (drawn_ > first_segments && is_off_by(suspicious)) {
      return confirm(std::ranges::all_of(tallies_of(grid_, segments_), [](const Tally& tally) {
        return !tally.is_off_by(suspicious) || may_be_steady_rounding(tally);
      }));
    }
    if (drawn_ >= most_segments) return;
    extend_to(2 * drawn_);
  }
}

/// Only fresh segments can convict, since those that raised the suspicion were picked for looking wrong.
void Trial::confirm(bool far) {
  is_confirmed_ = true;
  std::vector<Segment> close;
  size_t ragged = 0;
  Path worst{};
  std::vector<size_t> abrupt;
  double worst_excess = -INFINITY;
  for (size_t drawn = 1; drawn <= most_segments; ++drawn) {
    Path path = draw_path(grid_, probe_, drawn % 2 == 0 ? 1 : -1, far);
    const Segment segment = measure_closely(grid_, probe_, path);
    if (segment.is_ragged) {
      ++ragged;
    } else if (std::isfinite(segment.error() + segment.allowance)) {
      close.push_back(segment);
      if (const double excess = std::abs(segment.error()) - segment.allowance; excess > worst_excess) {
        worst_excess = excess;
        worst = std::move(path);
        abrupt = segment.abrupt;
      }
    }
    if (drawn % 8 != 0) continue;
    // Ragged values, such as those of a sum that is kept in a half float, bias the paths that look smooth as well.
    if (close.size() < drawn / 4 || ragged > (far ? close.size() / 7 : close.size())) break;
    const std::array<Tally, 4> tallies = tallies_of(grid_, close);
    if (const auto* found = std::ranges::find_if(tallies, is_beyond_doubt); found != tallies.end()) {
      if (!far && may_be_steady_rounding(*found)) return confirm(true);
      if (may_be_cancellation(grid_, probe_, *found) || hides_jumps(grid_, probe_, worst, abrupt)) break;
      contradiction_ = {probe_, *found, std::move(worst)};
      return;
    }
    const double deviations = drawn < 32 ? 0 : odd;
    if (drawn == most_segments ||
        std::ranges::none_of(tallies, [&](const Tally& tally) { return tally.is_off_by(deviations); })) {
      // What was seen close to the inputs still limits the resolution.
      if (far) return;
      segments_ = std::move(close);
      is_unclear_ = is_off_by(noticed);
      return;
    }
  }
  is_unclear_ = !far;
}

Resolution Trial::resolution_at(double growth) const {
  Resolution best{INFINITY, INFINITY};
  if (is_unclear_) return best;
  for (const Tally& tally : tallies_of(grid_, segments_)) {
    if (tally.count < std::min(segments_.size(), first_segments) || tally.count == 0) continue;
    const double unexplained = std::max(0.0, std::abs(tally.error()) - odd * tally.spread);
    const double absolute = tally.allowance + unexplained + noticed * tally.spread / std::sqrt(growth);
    if (std::isinf(best.absolute) || absolute / tally.signal() < best.relative)
      best = {absolute, tally.signal() > 0 ? absolute / tally.signal() : INFINITY};
  }
  return best;
}

double Trial::promise() const {
  return resolution_at(is_confirmed_ ? 1 : static_cast<double>(most_segments) / static_cast<double>(drawn_)).relative;
}

void Trial::sharpen(double goal) {
  while (!is_confirmed_ && drawn_ < most_segments && resolution().relative > std::max(goal, 1.1 * promise())) {
    extend_to(2 * drawn_);
    settle();
  }
}

}  // namespace subgrad::detail::checker
