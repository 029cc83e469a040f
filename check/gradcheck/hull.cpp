#include <subgrad/check/gradcheck/hull.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace subgrad::detail::checker {
namespace {

/// Squared distances below this, in the unit, are rounding.
constexpr double negligible = 1e-14;

/// Solves `lower` x = `values` in place.
void solve_lower(const std::vector<Reals>& lower, Reals& values) {
  for (size_t i = 0; i < lower.size(); ++i) {
    values[i] = (values[i] - dot(RealSpan(values).first(i), lower[i])) / lower[i][i];
  }
}

}  // namespace

double Hull::Corner::dot(RealSpan dense) const {
  double total = 0;
  for (size_t i = 0; i < places.size(); ++i) total += values[i] * dense[places[i]];
  return total;
}

Hull::Hull(RealSpan target, double unit)
    : unit_(unit), target_(scaled(1 / unit, target)), target_square_(dot(target_, target_)) {}

void Hull::add(RealSpan corner) {
  Corner& added = corners_.emplace_back();
  for (size_t i = 0; i < corner.size(); ++i) {
    if (corner[i] == 0) continue;
    added.places.push_back(i);
    added.values.push_back(corner[i] / unit_);
  }
  added.along_target = added.dot(target_);
  stored_ += added.values.size();
  if (active_.empty() && activate(corners_.size() - 1)) return settle();

  // Each round brings in the corner that lies furthest towards the target. The bound stops a cycle made by rounding.
  for (size_t round = 0; round < corners_.size(); ++round) {
    double furthest = dot(target_, residual_) - dot(residual_, residual_) + negligible;
    size_t best = corners_.size();
    for (size_t i = 0; i < corners_.size(); ++i) {
      if (corners_[i].active) continue;
      if (const double reach = corners_[i].dot(residual_); reach > furthest)
        std::tie(furthest, best) = std::pair(reach, i);
    }
    if (best == corners_.size() || !activate(best)) return;
    settle();
    if (!corners_[best].active) return;
  }
}

Reals Hull::shares() const {
  const double total = std::accumulate(weights_.begin(), weights_.end(), 0.0);
  Reals all(corners_.size());
  for (size_t i = 0; i < active_.size(); ++i) all[active_[i]] = weights_[i] / total;
  return all;
}

/// False for a corner that the active ones already span.
bool Hull::activate(size_t corner) {
  Corner& added = corners_[corner];
  Reals dense(target_.size());
  for (size_t i = 0; i < added.places.size(); ++i) dense[added.places[i]] = added.values[i];
  const auto product = [&](const Corner& other) {
    return other.dot(dense) - other.along_target - added.along_target + target_square_ + 1;
  };
  Reals row;
  for (const size_t other : active_) row.push_back(product(corners_[other]));
  solve_lower(factor_, row);
  const double pivot = product(added) - dot(row, row);
  if (!(pivot > negligible)) return false;
  row.push_back(std::sqrt(pivot));
  factor_.push_back(std::move(row));
  active_.push_back(corner);
  weights_.push_back(0);
  added.active = true;
  return true;
}

void Hull::deactivate(size_t place) {
  corners_[active_[place]].active = false;
  active_.erase(active_.begin() + place);
  weights_.erase(weights_.begin() + place);
  factor_.erase(factor_.begin() + place);
  // Each later row is now one too long. A rotation of two columns clears its last entry.
  for (size_t i = place; i < factor_.size(); ++i) {
    const double length = std::hypot(factor_[i][i], factor_[i][i + 1]);
    const double cosine = factor_[i][i] / length;
    const double sine = factor_[i][i + 1] / length;
    for (size_t j = i; j < factor_.size(); ++j) {
      const double left = factor_[j][i];
      factor_[j][i] = cosine * left + sine * factor_[j][i + 1];
      factor_[j][i + 1] = cosine * factor_[j][i + 1] - sine * left;
    }
    factor_[i].pop_back();
  }
}

Reals Hull::unconstrained_weights() const {
  Reals weights(active_.size(), 1.0);
  solve_lower(factor_, weights);
  for (size_t i = weights.size(); i-- > 0;) {
    const double weight = weights[i] /= factor_[i][i];
    for (size_t j = 0; j < i; ++j) weights[j] -= weight * factor_[i][j];
  }
  return weights;
}

/// Moves towards the best weights of the active corners, and drops each corner whose weight reaches zero on the way.
void Hull::settle() {
  while (true) {
    const Reals goal = unconstrained_weights();
    size_t blocking = goal.size();
    double way = 1;
    for (size_t i = 0; i < goal.size(); ++i) {
      if (goal[i] >= 0) continue;
      if (const double room = weights_[i] / (weights_[i] - goal[i]); room <= way)
        std::tie(way, blocking) = std::pair(room, i);
    }
    for (size_t i = 0; i < goal.size(); ++i) weights_[i] = std::max(0.0, weights_[i] + way * (goal[i] - weights_[i]));
    if (blocking == goal.size()) break;
    deactivate(blocking);
  }
  const Reals parts = shares();
  residual_ = target_;
  for (const size_t index : active_) {
    const Corner& corner = corners_[index];
    for (size_t i = 0; i < corner.places.size(); ++i) residual_[corner.places[i]] -= parts[index] * corner.values[i];
  }
}

}  // namespace subgrad::detail::checker
