#pragma once

// Rules that multiply the upstream gradient by a slope which alone might overflow, underflow or be rounded away.

#include <subgrad/autograd/engine/backward.hpp>
#include <subgrad/ops/elementwise/map.hpp>

namespace subgrad::detail {

struct Derivatives {
  /// The loop that multiplies an upstream gradient by the slope. It neither rounds the slope nor loses its range.
  kernels::Elementwise first;
  /// g times the second derivative at x, in recorded ops.
  Tensor (*second)(const Tensor& x, const Tensor& g);
  /// Whether the loop takes the result, between x and g.
  bool takes_result = false;
};

extern const Derivatives exp_derivatives;
extern const Derivatives tanh_derivatives;
extern const Derivatives softplus_derivatives;

/// g times the slope at `x`, in the dtype of `g`, as one recorded op.
Tensor times_slope(const Derivatives& f, const Tensor& x, const Tensor& g);

/// The rule of a function that keeps its input.
Tensor slope_rule(const Derivatives& f, const Backward& b);

/// The rule of one that keeps its result too.
Tensor slope_rule(const Derivatives& f, const Backward& b, Tensor (*inverse)(const Tensor& result));

/// An op that needs its first input only where its result is too coarse lets that input be overwritten. This gives the
/// input, or in that case `from_result`.
inline Tensor input_or(const Backward& b, FunctionRef<Tensor()> from_result) {
  return b.is_intact() ? b.input() : from_result();
}

/// -g x / y^2, in the dtype and shape of `input`, as one recorded op. It is the gradient of `y` in x / y.
Tensor divisor_gradient(const Tensor& x, const Tensor& y, const Tensor& g, const Spec& input);

/// The loop `op` of the inputs. The last is the upstream gradient, which is written over if nothing else can see it.
Tensor map_gradient(kernels::Elementwise op, InputList inputs);

/// `x` within the range in which a tail is above 0, since at infinity its formula would be inf times 0.
Tensor clamped_to_tails(const Tensor& x);

}  // namespace subgrad::detail
