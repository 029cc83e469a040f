#include "support/support.hpp"

namespace subgrad::test {
namespace {

using Function = Tensor (*)(const Tensor&);

Tensor plain_gelu(const Tensor& x) { return gelu(x); }
Tensor approximate_gelu(const Tensor& x) { return gelu(x, {.approximate = true}); }

const std::pair<const char*, Function> smooth_functions[] = {
    {"abs", abs},
    {"square", square},
    {"sqrt", [](const Tensor& x) { return sqrt(x + 5); }},
    {"rsqrt", [](const Tensor& x) { return rsqrt(x + 5); }},
    {"reciprocal", [](const Tensor& x) { return reciprocal(x - 5); }},
    {"log1p", [](const Tensor& x) { return log1p(x + 4); }},
    {"expm1", expm1},
    {"sin", sin},
    {"cos", cos},
    {"tanh", tanh},
    {"erf", erf},
    {"sigmoid", sigmoid},
    {"silu", silu},
    {"softplus", softplus},
    {"gelu", plain_gelu},
    {"approximate gelu", approximate_gelu},
    {"leaky_relu", [](const Tensor& x) { return leaky_relu(x, {.slope = 0.25}); }},
    {"clamp", [](const Tensor& x) { return clamp(x, -1, 2); }},
    {"nan_to_num", [](const Tensor& x) { return nan_to_num(x); }},
    {"second power", [](const Tensor& x) { return pow(x, 2); }},
    {"third power", [](const Tensor& x) { return pow(x, 3); }},
    {"power of 2", [](const Tensor& x) { return pow(2, x); }},
    {"logaddexp", [](const Tensor& x) { return logaddexp(x, 1); }},
};

/// The derivative of that order of an element-wise function.
Tensor derivative(Function f, const Tensor& at, int order) {
  const Tensor x = variable(at);
  Tensor y = f(x);
  for (int i = 0; i < order; ++i) y = grad(y, {x}, {.grad_output = ones_like(x), .create_graph = true})[0];
  return y;
}

Verdict has_slopes(detail::FunctionRef<Tensor(const Tensor&)> f, const Tensor& x, const Tensor& slopes) {
  return has_gradient(f, x, ones_like(x), about(slopes, 1e-14));
}

TEST_CASE("first and second derivatives match differences") {
  const Tensor x = Draw(1).tensor({2, 5}, DType::float64, Fill::noise);
  for (const auto& function : smooth_functions) {
    CAPTURE(function.first);
    CHECK(matches_differences([&](const Tensors& v) { return function.second(v[0]); }, {x}));
  }
  const Tensors pair{tensor<double>({{0.5}, {1.75}}), tensor({-1.5, 0.0, 1.0, 2.0})};
  CHECK(matches_differences([](const Tensors& v) { return pow(v[0], v[1]); }, pair));
  CHECK(matches_differences([](const Tensors& v) { return logaddexp(v[0], v[1]); }, pair));
}

TEST_CASE("gradients in narrower floats agree with the composed rule in float64") {
  Draw draw(2);
  for (const auto& [name, f] : smooth_functions) {
    for (const auto& [dtype, tolerance] : {std::pair{DType::float32, 4e-6}, {DType::float16, 1e-2}}) {
      const Tensor x = draw.strided({3, 37}, dtype, Fill::noise);
      const Tensor g = draw.strided({3, 37}, dtype, Fill::noise);
      const Function function = f;
      const Tensor exact = gradient_of(function, cast(x, DType::float64), cast(g, DType::float64), true);
      INFO(name);
      CHECK(has_gradient(function, x, g, about(cast(exact, dtype), tolerance)));
    }
  }
}

TEST_CASE("the slopes of the activations reach their limits") {
  const Tensor x = tensor({-inf, -1e300, 0.0, 1e300, inf, nan});
  for (const Function f : {Function{silu}, Function{softplus}, plain_gelu, approximate_gelu})
    CHECK(has_slopes(f, x, tensor({0.0, 0.0, 0.5, 1.0, 1.0, nan})));
}

TEST_CASE("smooth smooth_functions have their higher derivatives at 0") {
  // From the Taylor series.
  const Tensor zero = tensor({0.0});
  CHECK(same(derivative(softplus, zero, 2), about(tensor({0.25}), 1e-15)));
  CHECK(same(derivative(softplus, zero, 4), about(tensor({-0.125}), 1e-15)));
  CHECK(same(derivative(silu, zero, 4), about(tensor({-0.5}), 1e-15)));
  CHECK(same(derivative(tanh, zero, 5), about(tensor({16.0}), 1e-15)));
  CHECK(same(derivative(plain_gelu, zero, 4), about(tensor({-1.5957691216057308}), 1e-15)));
  const Function loss = [](const Tensor& x) {
    return binary_cross_entropy_with_logits(x, ones_like(x), {.reduction = Reduction::none});
  };
  CHECK(same(derivative(loss, zero, 2), about(tensor({0.25}), 1e-15)));
  CHECK(same(derivative(loss, zero, 4), about(tensor({-0.125}), 1e-15)));
}

TEST_CASE("a whole power has every derivative at 0") {
  const Tensor x = tensor({0.0, 1e-200});
  for (int order = 2; order <= 5; ++order) {
    const Tensor slopes = derivative([](const Tensor& v) { return pow(v, 2); }, x, order);
    CHECK(same(slopes, about(full_like(x, order == 2 ? 2 : 0), 0)));
  }
}

TEST_CASE("pow has PyTorch's gradients at 0") {
  const Tensor y = tensor({0.0, 0.5, 1.0, 2.0, -1.0});
  const Tensor zero = zeros_like(y);
  CHECK(has_slopes([&](const Tensor& x) { return pow(x, y); }, zero, tensor({0.0, inf, 1.0, 0.0, -inf})));
  CHECK(has_slopes([&](const Tensor& x) { return pow(x, variable(y)); }, zero, tensor({0.0, inf, 1.0, 0.0, -inf})));
  CHECK(has_slopes([&](const Tensor& v) { return pow(zero, v); }, y, tensor({0.0, 0.0, 0.0, 0.0, -inf})));
  CHECK(has_slopes([](const Tensor& x) { return pow(x, 0); }, y, zero));
}

TEST_CASE("a power of 0 stops even an infinite gradient, whether the exponent is tracked or not") {
  const Tensor x = tensor({2.0, -3.0, 0.0});
  const Tensor upstream = tensor({inf, nan, -inf});
  for (const Tensor& y : {tensor(0.0), variable(tensor(0.0)), zeros_like(x), variable(zeros_like(x))})
    CHECK(has_gradient([&](const Tensor& v) { return pow(v, y); }, x, upstream, about(zeros_like(x), 0)));
}

TEST_CASE("logaddexp has a gradient at the infinities") {
  const Tensor y = tensor({-inf, inf, 0.0, 0.0, -inf});
  CHECK(has_slopes([&](const Tensor& x) { return logaddexp(x, y); }, tensor({-inf, inf, inf, -inf, 3.0}),
                   tensor({0.0, 0.5, 1.0, 0.0, 1.0})));
}

TEST_CASE("kinks and flat pieces select the gradient, even an infinite one") {
  const Tensor x = tensor({-2.0, -1.0, 0.0, 1.0, nan});
  const auto passes = [&](Function f, const Tensor& expected) {
    return has_gradient(f, x, full_like(x, inf), expected);
  };
  CHECK(passes(abs, tensor({-inf, -inf, 0.0, inf, 0.0})));
  CHECK(passes([](const Tensor& v) { return clamp(v, -1, 0); }, tensor({0.0, inf, inf, 0.0, 0.0})));
  CHECK(passes([](const Tensor& v) { return clamp(v, 1, 1.0); }, zeros_like(x)));
  CHECK(passes([](const Tensor& v) { return nan_to_num(v); }, tensor({inf, inf, inf, inf, 0.0})));
  for (const Function f : {Function{sign}, Function{floor}, Function{ceil}, Function{round}})
    CHECK(passes(f, zeros_like(x)));
  CHECK(has_slopes([](const Tensor& v) { return leaky_relu(v); }, x, tensor({0.01, 0.01, 0.01, 1.0, 0.01})));
}

}  // namespace
}  // namespace subgrad::test
