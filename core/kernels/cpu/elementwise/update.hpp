#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>

#include <span>

namespace subgrad::detail::kernels {

/// An optimizer's step for one parameter. A rule's statistics come in the order given here; those in brackets may be
/// absent, which turns that part of the rule off.
enum class UpdateRule : uint8_t {
  sgd,      ///< [velocity]
  adam,     ///< mean, mean square, [largest mean square]
  rmsprop,  ///< [mean], mean square, [velocity]
};

inline constexpr size_t max_statistics = 3;
/// A loop's runs are the parameter, the gradient and the statistics.
inline constexpr size_t update_runs = 2 + max_statistics;
inline constexpr size_t gradient_run = 1;

/// statistic = keep * statistic + take * value
struct MovingAverage {
  double keep = 0;
  double take = 0;
};

struct Update {
  UpdateRule rule;
  double rate = 0;
  /// This multiple of the parameter is added to the gradient.
  double penalty = 0;
  /// The parameter is first multiplied by this.
  double shrink = 1;
  MovingAverage mean = {};
  MovingAverage square = {};
  MovingAverage velocity = {};
  /// The divisor is sqrt(mean square) * root_scale + eps.
  double root_scale = 1;
  double eps = 0;
  bool nesterov = false;
};

/// Updates the parameter and its statistics in one pass. All have one shape and any strides and float dtypes, and none
/// overlaps another. An absent statistic has no layout.
void update(const Update& step, const Array& parameter, const Array& gradient,
            std::span<const Array, max_statistics> statistics);

/// The run of an absent statistic is null.
using UpdateLoop = void (*)(const Update& step, std::byte* const* runs, int64_t count);
template <Isa>
UpdateLoop update_loop(UpdateRule rule, DType compute);

}  // namespace subgrad::detail::kernels
