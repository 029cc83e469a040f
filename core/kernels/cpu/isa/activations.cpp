#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/isa/log.hpp>
#include <subgrad/core/kernels/cpu/isa/map_loop.hpp>
#include <subgrad/core/kernels/cpu/isa/normal.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

// silu and both forms of gelu are x F(x) for a symmetric distribution F. That is relu(x) less a dip t F(-t) at t = |x|,
// which is computed to its own last digits. So the negative tail is accurate, and infinities give the limits.

template <class T>
Batch<T> relu_less(Batch<T> x, Batch<T> dip) {
  return signed_like(at_least(x, 0) - dip, x);
}

/// The gradient at `x`, where the slope at -|x| is `factor` times the square of `root`.
template <class T>
Batch<T> mirrored_gradient(Batch<T> x, Batch<T> factor, Batch<T> root, Batch<T> g) {
  const Batch<T> rest = factor * root;
  return xsimd::select(x < splat<T>(0), g * root * rest, g * (splat<T>(1) - rest * root));
}

/// t sigmoid(-z), from e^-z.
template <class T>
Batch<T> logistic_dip(Batch<T> t, const Exponential<T>& power) {
  return power.times(t / (power.value() + splat<T>(1)));
}

/// The gradient of x sigmoid(z(x)). At t = |x|, `root` is e^(-z / 2) and `stretch` is t z'(t).
template <class T>
Batch<T> logistic_gradient(Batch<T> x, Batch<T> stretch, Batch<T> root, Batch<T> g) {
  const Batch<T> share = splat<T>(1) / mul_add(root, root, splat<T>(1));
  return mirrored_gradient(x, share * (splat<T>(1) - stretch * share), root, g);
}

template <class T>
Batch<T> silu(Batch<T> x) {
  return relu_less(x, logistic_dip(at_most(xsimd::abs(x), decay_limit<T>), decay(x)));
}

template <class T>
Batch<T> silu_gradient(Batch<T> x, Batch<T> g) {
  return logistic_gradient(x, at_most(xsimd::abs(x), 2 * decay_limit<T>), half_decay(x), g);
}

template <class T>
Batch<T> gelu(Batch<T> x) {
  const Batch<T> t = at_most(xsimd::abs(x), tail_limit<T>);
  const NormalTail<T> tail(t);
  const Exponential<T> bell(exact_product(t, t * splat<T>(-0.5)));
  return relu_less(x, bell.times(tail.t_q / (tail.divisor + tail.divisor)));
}

template <class T>
Batch<T> gelu_gradient(Batch<T> x, Batch<T> g) {
  // Past its limit the tail is only a small correction of the other term.
  const Batch<T> t = at_most(xsimd::abs(x), 1.42 * tail_limit<T>);
  const NormalTail<T> tail(t);
  const Exponential<T> root(t * t * splat<T>(-0.25));
  const Batch<T> factor = mul_add(t, splat<T>(-normal_peak), tail.q / (tail.divisor + tail.divisor));
  return mirrored_gradient(x, factor, root.value(), g);
}

template <class T>
inline constexpr double gelu_tanh_limit = is_single<T> ? 11 : 21.6;

template <class T>
Batch<T> gelu_tanh(Batch<T> x) {
  const Batch<T> t = at_most(xsimd::abs(x), gelu_tanh_limit<T>);
  const Doubled<T> linear = Doubled<T>::constant(-gelu_linear, 9.96930880911092e-17);
  const Doubled<T> cubic = Doubled<T>::constant(-gelu_cubic, 6.175149918155315e-19);
  return relu_less(x, logistic_dip(t, Exponential<T>((linear + cubic * exact_product(t, t)) * t)));
}

template <class T>
Batch<T> gelu_tanh_gradient(Batch<T> x, Batch<T> g) {
  const Batch<T> t = at_most(xsimd::abs(x), 1.28 * gelu_tanh_limit<T>);
  const Exponential<T> root(t * mul_add(t * t, splat<T>(-gelu_cubic / 2), splat<T>(-gelu_linear / 2)));
  const Batch<T> stretch = t * mul_add(t * t, splat<T>(3 * gelu_cubic), splat<T>(gelu_linear));
  return logistic_gradient(x, stretch, root.value(), g);
}

// The loops of the rarer activations call them, which saves three copies of each.

template <class T>
[[gnu::noinline]] Batch<T> elu(Batch<T> x, Batch<T> scale, Batch<T> depth, Batch<T> width) {
  return xsimd::select(x > splat<T>(0), x * scale, depth * vector_expm1(x / width));
}

/// g times `above` where x is above 0, and else times `below` e^exponent.
template <class T>
[[gnu::noinline]] Batch<T> elu_gradient(Batch<T> x, Batch<T> above, Batch<T> below, Batch<T> exponent, Batch<T> g) {
  const Batch<T> root = vector_exp(exponent * splat<T>(0.5));
  return xsimd::select(x > splat<T>(0), g * above, g * root * (root * below));
}

// With e = e^x, tanh(softplus(x)) is e (e + 2) / d, or 1 - 2 / d, for d = e (e + 2) + 2. It is 1 from x = 21 on.

template <class T>
[[gnu::noinline]] Batch<T> mish(Batch<T> x) {
  const Batch<T> two = splat<T>(2);
  const Batch<T> t = at_least(at_most(x, 21), -decay_limit<T>);
  const Exponential<T> power(t);
  const Batch<T> e = power.value();
  const Batch<T> share = t / mul_add(e, e + two, two);
  return xsimd::select(x > splat<T>(0), mul_add(share, splat<T>(-2), x), power.times(share * (e + two)));
}

template <class T>
[[gnu::noinline]] Batch<T> mish_gradient(Batch<T> x, Batch<T> g) {
  const Batch<T> two = splat<T>(2);
  const Batch<T> t = at_least(at_most(x, 21), -2 * decay_limit<T>);
  const Batch<T> root = Exponential<T>(t * splat<T>(0.5)).value();
  const Batch<T> e = root * root;
  const Batch<T> share = splat<T>(1) / mul_add(e, e + two, two);
  const Batch<T> rest = root * share * mul_add(t * splat<T>(4), (e + splat<T>(1)) * share, e + two);
  return xsimd::select(x < splat<T>(0), g * root * rest, g * xsimd::select(x > t, splat<T>(1), root * rest));
}

template <class T>
[[gnu::noinline]] Batch<T> log_sigmoid(Batch<T> x) {
  return at_most(x, 0) - softplus_excess(x);
}

template <class T>
[[gnu::noinline]] Batch<T> log_sigmoid_gradient(Batch<T> x, Batch<T> g) {
  return times_sigmoid(-x, g);
}

template <class T>
Batch<T> binary_loss(Batch<T> x, Batch<T> target) {
  const Batch<T> miss = xsimd::select(x > splat<T>(0), splat<T>(1) - target, target);
  // An infinite logit on the right side costs nothing.
  return xsimd::select(miss == splat<T>(0), miss, miss * xsimd::abs(x)) + softplus_excess(x);
}

template <class T>
Batch<T> binary_loss_gradient(Batch<T> x, Batch<T> target, Batch<T> g) {
  const Batch<T> root = half_decay(x);
  const Batch<T> share = root / mul_add(root, root, splat<T>(1));
  const auto positive = x > splat<T>(0);
  const Batch<T> miss = xsimd::select(positive, splat<T>(1) - target, target);
  const Batch<T> falling = xsimd::select(miss == splat<T>(0), g * root * share, g * (root * share - miss));
  return xsimd::select(positive, splat<T>(0) - falling, falling);
}

}  // namespace

template <>
MapLoop activation_loop<this_isa>(Elementwise op, DType compute) {
  switch (op) {
    case Elementwise::sigmoid:
      return float_loop<1>(compute, [](auto x) { return vector_sigmoid(x); });
    case Elementwise::silu:
      return float_loop<1>(compute, [](auto x) { return silu(x); });
    case Elementwise::softplus:
      return float_loop<1>(compute, [](auto x) { return at_least(x, 0) + softplus_excess(x); });
    case Elementwise::gelu:
      return float_loop<1>(compute, [](auto x) { return gelu(x); });
    case Elementwise::gelu_tanh:
      return float_loop<1>(compute, [](auto x) { return gelu_tanh(x); });
    case Elementwise::silu_gradient:
      return float_loop<2>(compute, [](auto x, auto g) { return silu_gradient(x, g); });
    case Elementwise::softplus_gradient:
      return float_loop<2>(compute, [](auto x, auto g) { return times_sigmoid(x, g); });
    case Elementwise::gelu_gradient:
      return float_loop<2>(compute, [](auto x, auto g) { return gelu_gradient(x, g); });
    case Elementwise::gelu_tanh_gradient:
      return float_loop<2>(compute, [](auto x, auto g) { return gelu_tanh_gradient(x, g); });
    case Elementwise::elu:
      return float_loop<4>(compute,
                           [](auto x, auto scale, auto depth, auto width) { return elu(x, scale, depth, width); });
    case Elementwise::mish:
      return float_loop<1>(compute, [](auto x) { return mish(x); });
    case Elementwise::log_sigmoid:
      return float_loop<1>(compute, [](auto x) { return log_sigmoid(x); });
    case Elementwise::elu_gradient:
      return float_loop<4>(
          compute, []<class B>(B x, B slope, B width, B g) { return elu_gradient(x, B(1.F), slope, x / width, g); });
    case Elementwise::selu_gradient:
      return float_loop<2>(compute, []<class T>(Batch<T> x, Batch<T> g) {
        return elu_gradient(x, splat<T>(selu_scale), splat<T>(selu_depth), x, g);
      });
    case Elementwise::mish_gradient:
      return float_loop<2>(compute, [](auto x, auto g) { return mish_gradient(x, g); });
    case Elementwise::log_sigmoid_gradient:
      return float_loop<2>(compute, [](auto x, auto g) { return log_sigmoid_gradient(x, g); });
    case Elementwise::binary_loss:
      return float_loop<2>(compute, [](auto x, auto target) { return binary_loss(x, target); });
    case Elementwise::binary_loss_gradient:
      return float_loop<3>(compute, [](auto x, auto target, auto g) { return binary_loss_gradient(x, target, g); });
    default:
      return nullptr;
  }
}

}  // namespace subgrad::detail::kernels::cpu
