#pragma once

#include <subgrad/core/tensor.hpp>

#include <cstdint>
#include <optional>
#include <string>

namespace subgrad {

/// How far a float may lie from the expected one: `{.rtol = 1e-3}`, `{.ulp = 4}` or `{.exact = true}`. Under each,
/// NaN matches NaN, an infinity only itself, and integers and bools must be equal.
struct Tolerance {
  /// |actual - expected| <= atol + rtol * |expected|. One that is left out takes the dtype's default.
  std::optional<double> rtol = std::nullopt;
  std::optional<double> atol = std::nullopt;
  /// At most this many representable values away. It overrides `rtol` and `atol`.
  std::optional<int64_t> ulp = std::nullopt;
  /// The same value, where -0 is not +0. It overrides the rest.
  bool exact = false;
};

struct Comparison {
  /// What differs, as one line; empty if nothing does.
  std::string message = {};
  /// How many elements differ; 0 if the shapes or dtypes do, since no element is compared then.
  int64_t differing = 0;
  /// The index of the element that is furthest outside the tolerance.
  Ints worst = {};

  bool matches() const { return message.empty(); }
};

/// Compares shape, dtype and values. A negative or NaN tolerance is a `ValueError`.
Comparison compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance = {});

namespace detail {

struct Bounds {
  double rtol;
  double atol;
};

/// Those of `tolerance`, or the defaults of `dtype`.
Bounds bounds_for(DType dtype, const Tolerance& tolerance);

}  // namespace detail
}  // namespace subgrad
