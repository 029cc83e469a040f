#pragma once

// The point nearest to a target among the convex combinations of a growing set of corners.
//
// With q the corners less the target, it minimises |sum w q|^2 + (sum w - 1)^2 over w >= 0, whose solution divided by
// its sum is the nearest combination. That is non-negative least squares, solved by Lawson and Hanson's active set. The
// Cholesky factor of the active corners is kept, so a new corner costs the square of their number and not the cube.

#include <subgrad/check/gradcheck/reals.hpp>

namespace subgrad::detail::checker {

class Hull {
 public:
  /// `unit` is about the largest norm among the target and the corners, and above zero.
  Hull(RealSpan target, double unit);

  void add(RealSpan corner);

  /// The target less the nearest combination. There must be a corner.
  Reals residual() const { return scaled(unit_, residual_); }
  /// That combination's share of each corner, in the order added.
  Reals shares() const;
  /// How many numbers the corners take up.
  size_t stored() const { return stored_; }

 private:
  /// Sparse, as the gradients at a wide tie are.
  struct Corner {
    std::vector<size_t> places;
    Reals values;
    double along_target = 0;
    bool active = false;

    double dot(RealSpan dense) const;
  };

  bool activate(size_t corner);
  void deactivate(size_t place);
  Reals unconstrained_weights() const;
  void settle();

  double unit_;
  Reals target_;
  double target_square_;
  std::vector<Corner> corners_;
  size_t stored_ = 0;
  // For each active corner: which it is, its weight, and its row of the lower triangular factor.
  std::vector<size_t> active_;
  Reals weights_;
  std::vector<Reals> factor_;
  Reals residual_;
};

}  // namespace subgrad::detail::checker
