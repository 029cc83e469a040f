#include <subgrad/check/gradcheck/diagnosis.hpp>
#include <subgrad/check/gradcheck/nearby.hpp>
#include <subgrad/core/base/fail.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

using Outcome = Finding::Outcome;

constexpr size_t pairs = 4;
/// Inside the step of `near_level`, and so on the inputs' own side of any tie that this step does not reach.
constexpr Level innermost_level{near_level.step, near_level.step / 100};

void add_pairs(std::deque<Point>& points, Subject& subject, Level level, size_t count) {
  while (points.size() < 2 * count) {
    const Reals direction = subject.rng().spread(subject.size());
    points.emplace_back(subject, direction, level);
    points.emplace_back(subject, scaled(-1, direction), level);
  }
}

std::optional<GradcheckReport> find_not_finite(const Subject& subject, const Reals& gradient, const char* where) {
  for (size_t i = 0; i < gradient.size(); ++i) {
    if (!std::isfinite(gradient[i]))
      return not_finite_report("the gradient for " + subject.input_element(i), gradient[i], where);
  }
  return std::nullopt;
}

/// Whether the row's `change` on the way to `offset` dwindles as the way is halved towards where most of it happens.
/// That of a jump stays, and that of a square root dwindles too slowly.
bool is_only_steep(Subject& subject, const Row& row, const Reals& offset, double change) {
  double start = 0;
  double before = 0;
  double after = change;
  for (int halvings = 1; halvings <= 20; ++halvings) {
    const double middle = start + std::ldexp(1, -halvings);
    const double there = row.of(minus(subject.evaluate(scaled(middle, offset)).values, subject.centre().values));
    if (std::abs(there - before) >= std::abs(after - there)) {
      after = there;
    } else {
      start = middle;
      before = there;
    }
  }
  return std::abs(after - before) < 0x1p-11 * std::abs(change);
}

}  // namespace

GradcheckReport not_finite_report(const std::string& what, double value, const char* where) {
  return {GradVerdict::not_finite,
          text(what, " is ", std::isnan(value) ? "NaN" : "infinite", " ", where, " these inputs")};
}

Neighbourhood::Neighbourhood(Subject& subject) : subject_(subject) {
  for (const Point& point : points()) {
    const Reals& values = point.evaluation().values;
    for (size_t i = 0; i < values.size(); ++i) {
      if (!std::isfinite(values[i]))
        throw Stop{not_finite_report(subject.output_element(i), values[i], "at or next to")};
    }
  }
}

std::deque<Point>& Neighbourhood::points_at(size_t level) {
  add_pairs(points_[level], subject_, levels[level], pairs);
  return points_[level];
}

Finding Neighbourhood::confirm(Point& point, NearbyGradients& samples, const Reals& gradient) {
  return confirm(point, samples, gradient, {0, subject_.size()});
}

Finding Neighbourhood::confirm(Point& point, NearbyGradients& samples, const Reals& gradient, Range range) {
  const Finding finding = point.compare(samples.row, gradient, range, samples.noise);
  if (finding.outcome == Outcome::wrong)
    throw Stop{wrong_gradient_report(subject_, point, samples.row, range, finding.step)};
  return finding;
}

Neighbourhood::Sweep Neighbourhood::sweep(size_t level, NearbyGradients& samples) {
  Sweep found;
  for (Point& point : points_at(level)) {
    Reals gradient = point.gradient(samples.row);
    if (level == 0 && !samples.doubt) samples.doubt = find_not_finite(subject_, gradient, "next to");
    const Finding finding = confirm(point, samples, gradient);
    if (finding.outcome != Outcome::confirmed) continue;
    // Each input alone too, since the gradient of one may be too small to show beside another's.
    if (found.pieces.size() < 2 && subject_.input_blocks().size() > 1) {
      for (const Block& block : subject_.input_blocks()) confirm(point, samples, gradient, block.range);
    }
    found.size = std::max(found.size, norm(gradient));
    found.blur = std::max(found.blur, finding.blur);
    found.pieces.push_back({&point, std::move(gradient)});
  }
  return found;
}

/// Whether the gradient is zero but for rounding: too small to move the value, and out of step with the upstream one.
bool Neighbourhood::is_only_rounding(const NearbyGradients& samples) {
  if (samples.size == 0) return true;
  if (samples.size > 4 * noise_margin * samples.noise) return false;
  for (int round = 0; round < 4; ++round) {
    for (const Piece& piece : samples.pieces) {
      const double factor = subject_.rng().between(1, 2);
      const Reals again = piece.point->gradient({samples.row.outputs, scaled(factor, samples.row.weights)});
      if (norm(plus(again, -factor, piece.gradient)) > samples.size / 4) return true;
    }
  }
  return false;
}

std::optional<GradcheckReport> Neighbourhood::find_jump(NearbyGradients& samples, double blur) {
  const double steepest = std::max(samples.size, norm(samples.gradient)) + blur;
  for (const Piece& piece : samples.pieces) {
    const double slope = steepest + std::abs(dot(piece.gradient, piece.point->direction()));
    for (const double distance : {near_level.radius, near_level.step}) {
      const Reals& values =
          distance == near_level.radius ? piece.point->evaluation().values : piece.point->values_at_first_step();
      const Reals changes = minus(values, subject_.centre().values);
      const double excess = std::abs(samples.row.of(changes)) - 8 * slope * distance;
      if (excess <= noise_margin * samples.noise) continue;
      samples.noise = std::max(samples.noise, piece.point->noise(samples.row));
      if (excess <= noise_margin * samples.noise) continue;
      if (is_only_steep(subject_, samples.row, scaled(distance, piece.point->direction()), samples.row.of(changes)))
        continue;
      const size_t output = samples.row.outputs[largest_at(samples.row.terms(changes))];
      return GradcheckReport{GradVerdict::jump, text(subject_.output_element(output), " jumps by ", changes[output],
                                                     " at or next to these inputs, or is too steep to tell")};
    }
  }
  return std::nullopt;
}

NearbyGradients Neighbourhood::sample(Row row) {
  NearbyGradients samples{std::move(row)};
  samples.gradient = subject_.gradient(subject_.centre(), samples.row);
  samples.doubt = find_not_finite(subject_, samples.gradient, "at");
  samples.noise = subject_.least_noise(subject_.centre(), samples.row);
  Sweep near = sweep(0, samples);
  samples.pieces = std::move(near.pieces);
  samples.size = near.size;
  if (!samples.doubt && samples.pieces.size() < pairs) {
    samples.doubt = {GradVerdict::unconfirmed,
                     text("the slope of ", subject_.output_element(samples.row.outputs[0]),
                          " differs from side to side at most points nearby, so no difference can be trusted")};
  }
  if (samples.doubt) return samples;

  double least_blur = near.blur;
  double unseen = near.blur / near.size;  // as a share of the gradient; NaN if both are 0
  for (size_t level = 1; level < levels.size() && !(unseen < subject_.tolerance()); ++level) {
    const Sweep wider = sweep(level, samples);
    if (wider.pieces.size() < pairs) continue;
    least_blur = std::min(least_blur, wider.blur);
    unseen = std::fmin(unseen, wider.blur / wider.size);
  }
  if (!(unseen <= 10 * subject_.tolerance()) && !is_only_rounding(samples)) samples.blur = least_blur;
  samples.doubt = find_jump(samples, near.blur);
  return samples;
}

bool Neighbourhood::is_derivative(NearbyGradients& samples) {
  while (central_.size() < pairs) central_.emplace_back(subject_, Reals(subject_.size()), Level{0, near_level.step});
  const double allowed = subject_.tolerance() * samples.size;
  if (noise_margin * samples.noise / near_level.step > allowed) return false;
  bool matches = true;
  for (Point& point : central_) {
    const Slopes slopes = point.slopes(samples.row, {0, subject_.size()}, near_level.step);
    if (!(std::abs(slopes.ahead - slopes.behind) <= 2 * allowed)) return false;
    matches = matches && std::abs(slopes.central() - dot(samples.gradient, point.line())) <= allowed;
  }
  if (matches) return true;
  // A kink can be straight along every line through it, as a median is. Only points off it can tell.
  add_pairs(innermost_, subject_, innermost_level, 1);
  for (Point& point : innermost_) confirm(point, samples, point.gradient(samples.row));
  return false;
}

}  // namespace subgrad::detail::checker
