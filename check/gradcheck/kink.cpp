#include <subgrad/check/gradcheck/hull.hpp>
#include <subgrad/check/gradcheck/kink.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

/// How far a row's gradient may lie from a gradient nearby, or from a combination of those.
class Slack {
 public:
  Slack(const Subject& subject, const NearbyGradients& samples)
      : samples_(samples), fixed_(subject.tolerance() * samples.size + noise_margin * samples.noise + samples.blur) {}

  bool covers(RealSpan error) {
    const double size = norm(error);
    if (size <= fixed_) return true;
    if (drift_.empty()) measure_drift();
    // Where curvature is strong it excuses only the elements that it moves, or it would hide a fault in the others.
    Reals excess(error.size());
    for (size_t i = 0; i < excess.size(); ++i) excess[i] = std::max(0.0, std::abs(error[i]) - drift_[i]);
    return size <= fixed_ + norm(drift_) && norm(excess) <= fixed_ + std::min(norm(drift_), samples_.size / 100);
  }

 private:
  void measure_drift() {
    std::vector<Reals> drifts;
    Reals sizes;
    for (const Piece& piece : samples_.pieces) {
      drifts.push_back(piece.point->drift(samples_.row, piece.gradient));
      sizes.push_back(all_finite(drifts.back()) ? norm(drifts.back()) : INFINITY);
    }
    // A drift far above the rest has crossed a kink.
    const double limit = 4 * median(sizes);
    drift_.resize(samples_.gradient.size());
    for (size_t k = 0; k < drifts.size(); ++k) {
      if (!std::isfinite(sizes[k]) || sizes[k] > limit) continue;
      for (size_t i = 0; i < drift_.size(); ++i) drift_[i] = std::max(drift_[i], 8 * std::abs(drifts[k][i]));
    }
  }

  const NearbyGradients& samples_;
  double fixed_;
  Reals drift_;
};

class KinkSearch {
 public:
  KinkSearch(Neighbourhood& nearby, NearbyGradients& samples, const NearbyGradients* witness)
      : nearby_(nearby),
        subject_(nearby.subject()),
        samples_(samples),
        witness_(witness),
        slack_(subject_, samples),
        hull_(samples.gradient, std::max(samples.size, norm(samples.gradient))) {
    for (const Piece& piece : samples.pieces) add(*piece.point, piece.gradient);
  }

  HullSearch run() && {
    const double reserve = subject_.budget() / 2;
    size_t idle = 0;
    for (size_t probes = 0; !slack_.covers(hull_.residual()); ++probes) {
      if (idle == (witness_ != nullptr ? 6 : patience)) return result(HullSearch::Outcome::outside);
      if (probes > probe_limit() || subject_.budget() < reserve || hull_.stored() > most_stored) {
        return result(HullSearch::Outcome::given_up);
      }
      const double before = norm(hull_.residual());
      probe(probes < 2 ? ramp(probes == 0 ? 1 : -1) : next_direction(idle));
      // At a tie of any width, the k-th corner takes at least 1 / 2k off the distance.
      idle = norm(hull_.residual()) < before * (1 - 0.02 / (probes + 1)) || probes < 2 ? 0 : idle + 1;
    }
    return result(witness_ == nullptr || convinces_witness() ? HullSearch::Outcome::inside
                                                             : HullSearch::Outcome::outside);
  }

 private:
  static constexpr size_t patience = 24;
  static constexpr size_t most_stored = size_t{1} << 25;

  double probe_limit() const {
    const auto size = static_cast<double>(subject_.size());
    if (witness_ != nullptr) return std::min({400.0, 16.0 * samples_.row.outputs.size(), most_stored / size});
    return subject_.problem().options.effort * std::min(4 * size + 200, 2500.0);
  }

  /// A stable sort, and the rules `first` and `last`, follow the piece in which the order is that of the indices.
  Reals ramp(double sign) const {
    Reals direction(subject_.size());
    for (size_t i = 0; i < direction.size(); ++i) {
      // Even steps would tie the differences of elements.
      direction[i] = sign * (i + subject_.rng().between(0.5, 1)) / direction.size();
    }
    return direction;
  }

  /// For a maximum, the piece in the direction of the residual is the one that helps most; for a minimum, the opposite.
  /// The sign that last helped is kept, and random directions take turns with both once neither does.
  Reals next_direction(size_t idle) {
    Reals jitter = subject_.rng().spread(subject_.size());
    if (idle >= 4 && idle % 3 == 0) return jitter;
    if (idle > 0) sign_ = -sign_;
    const Reals residual = hull_.residual();
    return plus(scaled(0.1, jitter), 0.9 * sign_ / std::abs(residual[largest_at(residual)]), residual);
  }

  void probe(Reals direction) {
    Point point(subject_, std::move(direction), near_level);
    const Reals gradient = point.gradient(samples_.row);
    if (nearby_.confirm(point, samples_, gradient).outcome == Finding::Outcome::confirmed) add(point, gradient);
  }

  void add(Point& point, const Reals& gradient) {
    hull_.add(gradient);
    if (witness_ != nullptr) witnessed_.push_back(point.gradient(witness_->row));
  }

  bool convinces_witness() {
    const Reals shares = hull_.shares();
    Reals error = witness_->gradient;
    for (size_t i = 0; i < shares.size(); ++i) error = plus(error, -shares[i], witnessed_[i]);
    return Slack(subject_, *witness_).covers(error);
  }

  HullSearch result(HullSearch::Outcome outcome) const { return {outcome, minus(samples_.gradient, hull_.residual())}; }

  Neighbourhood& nearby_;
  Subject& subject_;
  NearbyGradients& samples_;
  const NearbyGradients* witness_;
  Slack slack_;
  Hull hull_;
  std::vector<Reals> witnessed_;  // the witness's gradient at each corner
  double sign_ = 1;
};

}  // namespace

bool is_smooth(Neighbourhood& nearby, NearbyGradients& samples) {
  Slack slack(nearby.subject(), samples);
  const auto agrees = [&](const Piece& piece) { return slack.covers(minus(samples.gradient, piece.gradient)); };
  return std::all_of(samples.pieces.begin(), samples.pieces.end(), agrees) || nearby.is_derivative(samples);
}

HullSearch search_hull(Neighbourhood& nearby, NearbyGradients& samples, const NearbyGradients* witness) {
  return KinkSearch(nearby, samples, witness).run();
}

bool is_steep_within(Subject& subject, const NearbyGradients& samples, const Reals& nearest) {
  const Row& row = samples.row;
  const Reals miss = minus(samples.gradient, nearest);
  const double distance = norm(miss);
  const Reals outwards = scaled(1 / distance, miss);
  // Measured noise is of no use here, since it takes steepness for noise. The inputs are rounded as the value is.
  Reals shifts = samples.gradient;
  for (size_t i = 0; i < shifts.size(); ++i) shifts[i] *= subject.origin()[i] / subject.scales()[i];
  const double noise =
      noise_margin * subject.least_noise(subject.centre(), row) + epsilon_of(DType::float64) * norm(shifts);
  // Closer in, noise would bear out any gradient.
  const double least_radius = std::max(8 * noise / distance, 1e-20);
  for (int halvings = 0; std::ldexp(near_level.radius, -halvings) > least_radius; ++halvings) {
    const double radius = std::ldexp(near_level.radius, -halvings);
    bool found = false;
    bool borne_out = true;
    for (const Piece& piece : samples.pieces) {
      const Reals& direction = piece.point->direction();
      const Evaluation inner = subject.evaluate(scaled(radius, direction));
      const Reals gradient = subject.gradient(inner, row);
      if (!(dot(minus(gradient, nearest), outwards) > distance / 2)) continue;
      found = true;
      // The mean slope on the way must lie between the slopes at its ends.
      const double start = dot(samples.gradient, direction);
      const double end = dot(gradient, direction);
      const double mean = row.of(minus(inner.values, subject.centre().values)) / radius;
      const double allowed = subject.tolerance() * norm(gradient) + noise / radius;
      borne_out = borne_out && std::min(start, end) - allowed <= mean && mean <= std::max(start, end) + allowed;
    }
    if (found && borne_out) return true;
  }
  return false;
}

}  // namespace subgrad::detail::checker
