#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>

namespace subgrad::detail::kernels {

/// The normal density at 0.
inline constexpr double normal_peak = 0.3989422804014327;
// The tanh form of gelu is x sigmoid(linear x + cubic x^3), with linear = sqrt(8 / pi) and cubic = 0.044715 linear.
inline constexpr double gelu_linear = 1.5957691216057308;
inline constexpr double gelu_cubic = 0.07135481627260025;

/// The smooth activations and their gradients, for float32 and float64.
enum class Activation : uint8_t {
  sigmoid,
  silu,
  softplus,
  gelu,
  gelu_tanh,
  sigmoid_gradient,  ///< (result, g)
  silu_gradient,     ///< (x, g), as are the next three
  softplus_gradient,
  gelu_gradient,
  gelu_tanh_gradient,
  binary_loss,           ///< (logit, target): the binary cross-entropy
  binary_loss_gradient,  ///< (logit, target, g): the gradient of the logit
};

template <Isa>
MapLoop activation_loop(Activation op, DType compute);

MapKernel map_kernel(Activation op, DType compute);

}  // namespace subgrad::detail::kernels
