#pragma once

#include <subgrad/ops/reduce/extremes.hpp>

#include <optional>

namespace subgrad {

// These go along `axis`, or over all elements without one. No elements to choose from is a `ValueError`. The gradient
// goes to the elements that hold the chosen value, under the rule for ties.

/// The middle element, or of two the lower, as in PyTorch. It is NaN if any element is.
Tensor median(const Tensor& x, std::optional<int64_t> axis = std::nullopt, const ExtremeOptions& options = {});
/// The same among the elements that are not NaN. If all are, it is NaN and passes no gradient back.
Tensor nanmedian(const Tensor& x, std::optional<int64_t> axis = std::nullopt, const ExtremeOptions& options = {});

/// What a quantile is if it falls between two elements. Halfway, `nearest` takes the one at an even place.
enum class QuantileInterpolation : uint8_t { linear, lower, higher, nearest, midpoint };

constexpr const char* name_of(QuantileInterpolation interpolation) {
  constexpr const char* names[] = {"linear", "lower", "higher", "nearest", "midpoint"};
  return names[static_cast<int>(interpolation)];
}

struct QuantileOptions {
  bool keepdims = false;
  QuantileInterpolation interpolation = QuantileInterpolation::linear;
  Ties ties = Ties::split;
};

/// The value at place q * (n - 1) of the n sorted elements, for `q` from 0 to 1. It is NaN if any element is.
/// Integers give float32.
Tensor quantile(const Tensor& x, double q, std::optional<int64_t> axis = std::nullopt,
                const QuantileOptions& options = {});
/// The same among the elements that are not NaN. If all are, it is NaN and passes no gradient back.
Tensor nanquantile(const Tensor& x, double q, std::optional<int64_t> axis = std::nullopt,
                   const QuantileOptions& options = {});

}  // namespace subgrad
