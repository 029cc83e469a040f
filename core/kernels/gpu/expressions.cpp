// Each element-wise function in kernel source. The helpers are in source/common.cl and functions.cl.

#include <subgrad/core/kernels/gpu/plans.hpp>

namespace subgrad::detail::kernels::gpu {

// A function without an expression would otherwise be only a warning here, and a crash on a device.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"

const char* expression_of(Elementwise op) {
  using enum Elementwise;
  // clang-format off
  switch (op) {
    case add: return "ADD(x, y)";
    case sub: return "SUB(x, y)";
    case mul: return "MUL(x, y)";
    case neg: return "NEG(x)";
    case minimum: return "lesser(x, y)";
    case maximum: return "greater(x, y)";
    case equal: return "x == y";
    case not_equal: return "x != y";
    case less: return "x < y";
    case less_equal: return "x <= y";
    case select: return "x != 0 ? y : z";
    case abs: return "magnitude(x)";
    case sign: return "x > 0 ? 1 : x < 0 ? -1 : x + 0";
    case square: return "MUL(x, x)";
    case clamp: return "lesser(greater(x, y), z)";
    case floor_divide: return "floor_divide(x, y)";
    case remainder: return "floored_rest(x, y)";
    case fmod: return "truncated_rest(x, y)";
    case bitwise_and: return "x & y";
    case bitwise_or: return "x | y";
    case bitwise_xor: return "x ^ y";
    case left_shift: return "(U)y >= 8 * sizeof(T) ? 0 : (T)((U)x << y)";
    case right_shift: return "(U)y >= 8 * sizeof(T) ? (T)(x < 0 ? -1 : 0) : x >> y";
    case integer_power: case pow: return "power(x, y)";

    case div: return "x / y";
    case floor: return "floor(x)";
    case ceil: return "ceil(x)";
    case round: return "rint(x)";
    case sqrt: return "sqrt(x)";
    case rsqrt: return "1 / sqrt(x)";
    case reciprocal: return "1 / x";
    case cube: return "x * x * x";
    case inverse_square: return "(1 / x) * (1 / x)";
    case half_power: return "power(x, REAL(0.5))";
    case inverse_half_power: return "1 / power(x, REAL(0.5))";
    case finite: return "IS_NAN(x) ? y : x == INF ? z : x == -INF ? w : x";
    case triple_product: return "x * y * z";
    case leak: return "x > 0 ? y : y * z";
    case scale_kept: return "x > 0 ? y * z : 0";
    case threshold: return "x <= y ? z : w";
    case softshrink: return "fabs(x) <= y ? 0 : x - copysign(y, x)";
    case hardsigmoid: return "hard_step(x)";
    case hardswish: return "(x < -3 ? -3 : x) * hard_step(x)";
    case softsign: return "fabs(x) == INF ? copysign((T)1, x) : x / (fabs(x) + 1)";
    case lerp: return "z < REAL(0.5) ? x + z * (y - x) : y + (z - 1) * (y - x)";

    case exp: return "exp(x)";
    case expm1: return "expm1(x)";
    case log: return "log(x)";
    case log1p: return "log1p(x)";
    case sin: return "sin(x)";
    case cos: return "cos(x)";
    case asin: return "asin(x)";
    case acos: return "acos(x)";
    case atan: return "atan(x)";
    case tanh: return "tanh(x)";
    case erf: return "erf(x)";
    case logaddexp: return "greater(x, y) + softplus_excess(x == y ? 0 : x - y)";
    case sigmoid: return "logistic(x)";
    case silu: return "weighted(x, logistic(x))";
    case softplus: return "greater(x, 0) + softplus_excess(x)";
    case gelu: return "weighted(x, normal_distribution(tamed(x)))";
    case gelu_tanh: return "weighted(x, gelu_tanh_weight(tamed(x)))";
    case binary_loss: return "binary_loss(x, y)";
    case log2: return "log2(x)";
    case log10: return "log10(x)";
    case tan: return "tan(x)";
    case atan2: return "atan2(x, y)";
    case hypot: return "hypot(x, y)";
    case sinh: return "sinh(x)";
    case cosh: return "cosh(x)";
    case asinh: return "asinh(x)";
    case acosh: return "acosh(x)";
    case atanh: return "atanh(x)";
    case erfc: return "erfc(x)";
    case erfinv: return "inverse_erf(x)";
    case lgamma: return "fabs(x) == INF ? INF : lgamma(x)";
    case polygamma: return "times_polygamma(x, (int)y, z)";
    case elu: return "x > 0 ? x * y : z * expm1(x / w)";
    case mish: return "weighted(x, tanh(greater(x, 0) + softplus_excess(x)))";
    case log_sigmoid: return "lesser(x, 0) - softplus_excess(x)";
    case tanhshrink: return "less_its_tanh(x)";

    case pass_positive: return "x <= 0 ? 0 : y";
    case pass_signed: return "x > 0 ? y : x < 0 ? -y : 0";
    case pass_between: return "x >= y && x <= z ? w : 0";
    case pass_inside: return "x <= y || x >= z ? 0 : w";
    case pass_outside: return "fabs(x) <= y ? 0 : z";
    case pass_lesser: return "pass_winner(x < y, x, y, z, w)";
    case pass_greater: return "pass_winner(x > y, x, y, z, w)";
    case is_extreme: return "IS_HIT(x, y)";
    case pass_extreme: return "IS_HIT(x, y) ? z : 0";
    case exp_gradient: return "times_exp(x, z)";
    case tanh_gradient: return "times_bell(x + x, 2, z)";
    case sigmoid_gradient: return "times_bell(x, 1, z)";
    case silu_gradient: return "times_logistic_slope(x, tamed(x), y)";
    case softplus_gradient: return "times_logistic(x, y)";
    case gelu_gradient: return "times_gelu_slope(tamed(x), y)";
    case gelu_tanh_gradient: return "times_logistic_slope(gelu_cubic(tamed(x), 1), gelu_cubic(tamed(x), 3), y)";
    case erf_gradient: return "y * half_decay(x * x) * (half_decay(x * x) * REAL(1.1283791670955126))";
    case atan_gradient: return "fabs(x) < 0x1p60f ? y / fma(x, x, (T)1) : y / x / x";
    case sinh_gradient: return "times_growth(x, cosh(x), y)";
    case cosh_gradient: return "times_growth(x, sinh(x), y)";
    case selu_gradient: return "times_selu_slope(x, y)";
    case mish_gradient: return "x > 21 ? y : times_mish_slope(tamed(x), y)";
    case log_sigmoid_gradient: return "times_logistic(-x, y)";
    case softsign_gradient: return "y / (fabs(x) + 1) / (fabs(x) + 1)";
    case hardsigmoid_gradient: return "fabs(x) >= 3 ? 0 : y / 6";
    case hardswish_gradient: return "x >= 3 ? y : x <= -3 ? 0 : y * ((x + REAL(1.5)) / 3)";
    case leak_gradient: return "x > 0 ? 0 : x * y";
    case elu_gradient: return "x > 0 ? w : w * exp(x / z / 2) * (exp(x / z / 2) * y)";
    case gate_gradient: return "times_bell_and(x, y, z)";
    case rsqrt_gradient: return "z * (REAL(-0.5) / sqrt(x)) / sqrt(x) / sqrt(x)";
    case divisor_gradient: return "-ratio_of_products(z, x, y, y)";
    case pow_gradient: return "y == 0 ? 0 : times_power(x, y - 1, lesser_power(x, y), y, z)";
    case exponent_gradient: return "times_power(x, y, w, x == 0 && y >= 0 ? 0 : log(x), z)";
    case logaddexp_gradient: return "times_logistic(x != y ? x - y : x == -INF ? x : 0, z)";
    case binary_loss_gradient: return "x > 0 ? 0 - times_miss(-x, 1 - y, z) : times_miss(x, y, z)";
    case scaled_square: return "(x / y) * (x / y)";
    case direction: return "y == 0 ? y : is_normal(y) ? ratio_of_products(x, w, y, 1) : ratio_of_products(x, w, z, z)";
    case squared_deviation: return "(x - y - z) * (x - y - z)";
    case weighted_deviation: return "(x - y - z) * w";
    case shifted_exp: return "exp(isfinite(y) ? x - y : x)";
    case lesser_exp: return "x == y ? 0 : exp(x - y)";
    case weighted_exp: return "x == -INF ? 0 : exp(x - y) * z";
    case count: break;
  }
  // clang-format on
  return nullptr;
}

#pragma GCC diagnostic pop

}  // namespace subgrad::detail::kernels::gpu
