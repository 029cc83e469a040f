#pragma once

#include <cstddef>
#include <cstdint>

namespace subgrad::detail::kernels {

inline constexpr size_t max_map_inputs = 4;

/// The normal density at 0.
inline constexpr double normal_peak = 0.3989422804014327;
// The tanh form of gelu is x sigmoid(linear x + cubic x^3), with linear = sqrt(8 / pi) and cubic = 0.044715 linear.
inline constexpr double gelu_linear = 1.5957691216057308;
inline constexpr double gelu_cubic = 0.07135481627260025;
// selu is scale x above 0, and else depth (e^x - 1).
inline constexpr double selu_scale = 1.0507009873554805;
inline constexpr double selu_depth = 1.7580993408473768;

/// Every element-wise function. Its inputs and its result have one compute dtype, so predicates give 1 or 0, and
/// conditions hold where they are not 0.
///
/// Code and tests compare these values with `<`, so add a new one inside its group. Those before `exp`, and those from
/// `pass_positive` to `pass_extreme`, must give the same bits on a device as on the CPU.
enum class Elementwise : uint8_t {
  // For floats and integers.
  add,
  sub,
  mul,
  neg,
  minimum,  ///< this and the next also compute in int8 and uint8
  maximum,
  equal,
  not_equal,
  less,
  less_equal,
  select,  ///< (condition, x, y)
  abs,
  sign,
  square,
  clamp,         ///< (x, low, high)
  floor_divide,  ///< an integer divided by 0 gives 0, here and in the next two
  remainder,
  fmod,

  // For integers.
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  left_shift,  ///< here and in the next, a count that is negative or too large shifts every bit out
  right_shift,
  integer_power,  ///< (x, y), with y not negative

  // The rest are for floats.
  div,
  floor,
  ceil,
  round,
  sqrt,
  rsqrt,
  reciprocal,
  cube,
  inverse_square,
  half_power,          ///< pow(x, 0.5)
  inverse_half_power,  ///< pow(x, -0.5)
  finite,              ///< (x, value for NaN, for +inf, for -inf)
  triple_product,
  leak,        ///< (x, y, slope): y where x > 0, else slope * y
  scale_kept,  ///< (kept, x, scale): scale * x where kept is 1, else 0
  threshold,   ///< (x, limit, value, y): value where x <= limit, else y
  softshrink,  ///< (x, limit)
  hardsigmoid,
  hardswish,
  softsign,
  lerp,  ///< (start, end, weight)

  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  asin,
  acos,
  atan,
  tanh,
  erf,
  pow,
  logaddexp,
  sigmoid,
  silu,
  softplus,
  gelu,
  gelu_tanh,
  binary_loss,  ///< (logit, target): the binary cross-entropy
  log2,
  log10,
  tan,
  atan2,  ///< (y, x)
  hypot,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
  erfc,
  erfinv,
  lgamma,
  polygamma,  ///< (x, order, g): g times that derivative of digamma; the order is one whole number for all elements
  elu,        ///< (x, scale, depth, width): scale x above 0, else depth (e^(x / width) - 1)
  mish,
  log_sigmoid,
  tanhshrink,

  // Gradients, from the upstream gradient g.
  pass_positive,  ///< (x, g): g unless x <= 0
  pass_signed,    ///< (x, g): g where x > 0, -g where x < 0, else 0
  pass_between,   ///< (x, low, high, g): g where low <= x <= high, else 0
  pass_inside,    ///< (x, low, high, g): 0 where x <= low or x >= high, else g
  pass_outside,   ///< (x, limit, g): 0 where |x| <= limit, else g
  pass_lesser,    ///< (x, y, g, share): g where x alone is the minimum, share * g at a tie, else 0
  pass_greater,   ///< likewise for the maximum
  is_extreme,     ///< (x, extreme): whether x equals the extreme or is NaN
  pass_extreme,   ///< (x, extreme, g): g in those places, else 0
  // In the rest, a slope may be out of range. Only its product with g overflows or underflows.
  /// (x, result, g), as are the next three. The result saves work where the slope can be told from it, and may be NaN.
  exp_gradient,
  tanh_gradient,
  sigmoid_gradient,
  rsqrt_gradient,
  silu_gradient,  ///< (x, g), as are all from here to `leak_gradient`
  softplus_gradient,
  gelu_gradient,
  gelu_tanh_gradient,
  erf_gradient,
  atan_gradient,
  sinh_gradient,
  cosh_gradient,
  selu_gradient,
  mish_gradient,
  log_sigmoid_gradient,
  softsign_gradient,
  hardsigmoid_gradient,
  hardswish_gradient,
  leak_gradient,         ///< that of the slope
  elu_gradient,          ///< (x, slope just below 0, width, g)
  gate_gradient,         ///< (x, y, g): the gradient of x in y sigmoid(x)
  divisor_gradient,      ///< (x, y, g): -g x / y^2
  pow_gradient,          ///< (x, y, g): x^(y - 1) y g, or 0 if y is 0
  exponent_gradient,     ///< (x, y, g, x^y): x^y log(x) g, with a logarithm of 0 if x is 0 and y is not negative
  logaddexp_gradient,    ///< (x, y, g): the gradient of x
  binary_loss_gradient,  ///< (logit, target, g): the gradient of the logit

  // The terms that the statistics sum, and their gradients. A mean comes in two parts, high + low.
  scaled_square,       ///< (x, scale): (x / scale)^2
  direction,           ///< (x, length, its square root, g): x / length * g, and 0 where the length is 0
  squared_deviation,   ///< (x, high, low): (x - mean)^2
  weighted_deviation,  ///< (x, high, low, weight): (x - mean) * weight
  shifted_exp,         ///< (x, largest): exp(x - largest), or exp(x) where that is not finite
  lesser_exp,          ///< (x, largest): exp(x - largest), and 0 where the two are equal
  weighted_exp,        ///< (x, largest, weight): exp(x - largest) * weight, and 0 where x is -inf

  count  ///< not a function
};

}  // namespace subgrad::detail::kernels
