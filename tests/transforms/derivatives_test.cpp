#include "support/support.hpp"

namespace subgrad::test {
namespace {

Tensor cubes(const Tensor& x) { return sum(x * x * x); }
/// The sum of x² y, for a vector x and a scalar y.
Tensor mixed(const Tensors& v) { return sum(v[0] * v[0] * v[1]); }

TEST_CASE("value_and_grad and vjp work at an untracked point, also under NoGrad") {
  const NoGrad unrecorded;
  const auto [value, gradient] = value_and_grad(cubes, tensor({1., 2.}));
  CHECK(same(value, tensor(9.)));
  CHECK(same(gradient, tensor({3., 12.})));
  CHECK_FALSE((value.requires_grad() || gradient.requires_grad()));
  CHECK(
      same(vjp([](auto x) { return cumsum(x, 0); }, tensor({1., 2.}), tensor({10, 1})).derivative, tensor({11., 1.})));
  CHECK(same(value_and_grad([](const auto& v) { return v.front() * 2; }, {tensor(1.)}).derivative[0], tensor(2.)));
}

TEST_CASE("transforms take several inputs") {
  const Tensors point = {tensor({1., 2.}), tensor(3.)};
  const Tensors direction = {tensor({1., -1.}), tensor(2.)};
  CHECK(same(value_and_grad(mixed, point).derivative[1], tensor(5.)));
  CHECK(same(jvp(mixed, point, direction).derivative, tensor(4.)));
  CHECK(same(jacobian(mixed, point)[0], tensor({6., 12.})));
  const std::vector<Tensors> blocks = hessian(mixed, point);
  CHECK(same(blocks[0][0], tensor({{6., 0.}, {0., 6.}})));
  CHECK(same(blocks[0][1], tensor({2., 4.})));
  CHECK(same(blocks[1][0], tensor({2., 4.})));
  CHECK(same(blocks[1][1], tensor(0.)));
  const Tensors product = hvp(mixed, point, direction).derivative;
  CHECK(same(product[0], tensor({10., 2.})));
  CHECK(same(product[1], tensor(-2.)));
}

TEST_CASE("a Jacobian has the axes of the value, then those of the input") {
  const Tensor a = tensor({{1., 2., 3.}, {4., 5., 6.}});
  CHECK(same(jacobian([&](const Tensor& x) { return matmul(a, x); }, ones({3, 1}, DType::float64)),
             reshape(a, {2, 1, 3, 1})));
  CHECK(jacobian([](const Tensor& x) { return x[Slice{0, 0}]; }, a).shape() == Shape{0, 3, 2, 3});
}

TEST_CASE("forward mode follows each tie rule") {
  const auto change = [](Ties ties) {
    const auto f = [&](const Tensor& x) { return reduce_max(x, all_axes, {.ties = ties}); };
    return jvp(f, tensor({5., 1., 5.}), tensor({2., 100., 8.})).derivative.item<double>();
  };
  CHECK(change(Ties::split) == 5);
  CHECK(change(Ties::first) == 2);
  CHECK(change(Ties::last) == 8);
  CHECK(change(Ties::all) == 10);
}

TEST_CASE("the stand-in cotangent of jvp leaks no NaN") {
  const AnomalyMode watched;
  const auto f = [](const Tensor& x) { return x * tensor({inf, -inf, 2.}); };
  CHECK(same(jvp(f, tensor(1.), tensor(1.)).derivative, tensor({inf, -inf, 2.})));
  const auto guarded = [](const Tensor& x) { return where(x > 0, 1 / x, 0); };
  CHECK(same(jvp(guarded, tensor({0., 2.}), tensor({1., 1.})).derivative, tensor({0., -0.25})));
}

TEST_CASE("a function that ignores its input has derivatives of zero") {
  const Tensor w = variable(tensor(2.));
  const Tensor x = tensor({1., 2.});
  for (const Tensor& constant : {tensor(1.), w * w}) {
    const auto f = [&](const Tensor& /*x*/) { return constant; };
    CHECK(same(value_and_grad(f, x).derivative, tensor({0., 0.})));
    CHECK(same(jvp(f, x, x).derivative, tensor(0.)));
    CHECK(same(hvp(f, x, x).derivative, tensor({0., 0.})));
    CHECK(same(hessian(f, x), zeros({2, 2}, DType::float64)));
  }
}

TEST_CASE("what the function captures is a constant, and keeps its tape") {
  const Tensor x = variable(tensor(3.));
  const Tensor square = x * x;
  const auto f = [&](const Tensor& v) { return v * square; };
  CHECK(same(value_and_grad(f, x).derivative, tensor(9.)));
  CHECK_FALSE(x.has_grad());
  const Tensor slope = value_and_grad(f, x, {.create_graph = true}).derivative;
  CHECK(same(slope, tensor(9.)));
  slope.backward();
  CHECK(same(x.grad(), tensor(6.)));
}

TEST_CASE("transforms nest") {
  const auto slope = [](const Tensor& x) { return value_and_grad(cubes, x).derivative; };
  const Tensor x = tensor({1., 2.});
  CHECK(same(jacobian(slope, x), tensor({{6., 0.}, {0., 12.}})));
  CHECK(same(jvp([](const Tensor& v) { return hessian(cubes, v); }, x, x).derivative, tensor({{6., 0.}, {0., 12.}})));
  // The inner derivative is 1 whatever v is; confusing the two variables gives 2.
  const auto outer = [](const Tensor& v) {
    return v * jvp([&](const Tensor& w) { return v + w; }, v, tensor(1.)).derivative;
  };
  CHECK(same(jvp(outer, tensor(1.), tensor(1.)).derivative, tensor(1.)));
}

TEST_CASE("with create_graph, the results are differentiable in the point and the direction") {
  const Tensors point = {tensor({1., 2.}), tensor({0.5, -1.})};
  const auto f = [](const Tensor& x) { return x * x * sum(x); };
  const TransformOptions graph{.create_graph = true};
  CHECK(matches_differences([&](const Tensors& v) { return jvp(f, v[0], v[1], graph).derivative; }, point));
  CHECK(matches_differences([&](const Tensors& v) { return vjp(f, v[0], v[1], graph).derivative; }, point));
  CHECK(matches_differences([&](const Tensors& v) { return hvp(cubes, v[0], v[1], graph).derivative; }, point));
  CHECK(matches_differences([&](const Tensors& v) { return jacobian(f, v[0] * v[1], graph); }, point));
}

TEST_CASE("transforms refuse what does not fit") {
  const Tensor x = tensor({1., 2.});
  CHECK(throws<ShapeError>([&] { value_and_grad(neg, x); }, {"value_and_grad", "one element", "[2]"}));
  CHECK(throws<ShapeError>([&] { vjp(neg, x, tensor(1.)); }, {"vjp", "cotangent", "[]", "[2]"}));
  CHECK(throws<ShapeError>([&] { jvp(neg, x, tensor(1.)); }, {"jvp", "tangent 0"}));
  CHECK(throws<ValueError>([&] { hvp(mixed, {x, x}, {x}); }, {"hvp", "2 inputs"}));
  CHECK(throws<DTypeError>([&] { jacobian(neg, tensor(1)); }, {"jacobian", "input 0", "int32"}));
  CHECK(throws<DTypeError>([&] { jacobian([](const Tensor& v) { return v > 0; }, x); }, {"returned bool"}));
}

}  // namespace
}  // namespace subgrad::test
