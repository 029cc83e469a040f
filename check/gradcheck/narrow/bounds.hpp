#pragma once

// The inputs themselves, held against points a few roundings away. A narrow float has too few values to reach each
// piece of a wide tie, so no hull is searched. Each entry of the gradient must lie between those that it has nearby.

#include <subgrad/check/gradcheck/narrow/grid.hpp>

namespace subgrad::detail::checker {

class Surroundings {
 public:
  /// Throws `Stop` if the gradient at the inputs is not finite.
  explicit Surroundings(const Grid& grid);

  /// Whether each element's gradient changes abruptly next to the inputs.
  std::vector<bool> kinked() const;
  std::optional<GradcheckReport> find_jump() const;
  /// Throws `Stop` unless the gradient follows the sign and the size of the upstream gradient.
  void require_linear_backward() const;
  /// Throws `Stop` if an entry of the gradient lies outside those nearby.
  void require_within_bounds() const;

 private:
  void examine_entry(size_t element) const;
  /// `alone` are the calls with only `element` moved: one rounding up and down, then two.
  bool is_steep(size_t element, size_t output, const std::vector<Evaluation>& alone, double miss) const;
  bool stays_outside(size_t element, const Reals& weights, double nearest) const;

  const Grid& grid_;
  Reals weights_;
  Reals gradient_;
  /// For each point nearby: the move that leads there, the call, and the gradient under `weights_`.
  std::vector<Reals> moves_;
  std::vector<Evaluation> points_;
  std::vector<Reals> gradients_;
};

}  // namespace subgrad::detail::checker
