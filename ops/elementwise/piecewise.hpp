#pragma once

#include <subgrad/core/base/scalar.hpp>
#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad {

/// |x|. The slope at 0 is 0. The lowest value of an integer dtype wraps to itself.
Tensor abs(const Tensor& x);

// These keep the dtype and a NaN, and their gradient is 0.

/// -1, 0 or 1.
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// The nearest whole number; a half goes to the even one.
Tensor round(const Tensor& x);

struct ClampOptions {
  std::optional<Scalar> min = std::nullopt;
  std::optional<Scalar> max = std::nullopt;
};

/// minimum(maximum(x, min), max), with a slope of 1 at the bounds. A floating bound makes integers float32.
Tensor clamp(const Tensor& x, const ClampOptions& options);
inline Tensor clamp(const Tensor& x, Scalar min, Scalar max) { return clamp(x, ClampOptions{min, max}); }

struct NanToNumOptions {
  double nan = 0;
  /// By default the dtype's finite limits.
  std::optional<double> posinf = std::nullopt;
  std::optional<double> neginf = std::nullopt;
};

/// `x` with numbers in place of NaN and the infinities. Those elements get no gradient.
Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options = {});

}  // namespace subgrad
