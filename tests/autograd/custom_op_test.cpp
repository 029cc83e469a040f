#include <subgrad/autograd/engine/observer.hpp>

#include <cmath>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

Tensor first(const Tensors& x) { return x[0]; }

/// (x, y) to (x * y, x / y, x < y), with a backward that reads inputs and an output.
CustomOp product_and_quotient() {
  return {"product_and_quotient",
          [](const Tensors& x) {
            return Tensors{x[0] * x[1], x[0] / x[1], x[0] < x[1]};
          },
          [](const CustomBackward& b) {
            return Tensors{b.grad(0) * b.input(1) + b.grad(1) / b.input(1),
                           b.wants(1) ? b.grad(0) * b.input(0) - b.grad(1) * b.output(1) / b.input(1) : Tensor()};
          }};
}

TEST_CASE("a custom op's backward replaces that of its forward") {
  const CustomOp reversed("reversed", first, [](const CustomBackward& b) { return -b.grad(); });
  const Tensor x = variable(tensor({1.F, 2.F}));
  const Tensor y = reversed(x);
  CHECK(same(y, x));
  CHECK(Tape(y).size() == 2);
  sum(y * y + x).backward();
  CHECK(same(x.grad(), tensor({-1.F, -3.F})));
  const NoGrad unrecorded;
  CHECK_FALSE(reversed(x).requires_grad());
}

TEST_CASE("a custom op with several inputs and outputs has second derivatives") {
  const Tensors point = {tensor({1., -2., 3.}), tensor({2., 0.5, -1.5})};
  const auto both = [](const Tensors& v) {
    const Tensors y = product_and_quotient().call(v);
    CHECK_FALSE(y[2].requires_grad());
    return y[0] * y[1] + y[1];
  };
  CHECK(matches_differences(both, point));
  CHECK(matches_differences(
      [&](const Tensors& v) {
        return product_and_quotient().call({v[0], point[1]})[1];
      },
      {point[0]}));
  CHECK(same(jvp([](const Tensors& v) { return product_and_quotient()(v[0], v[1]); }, point, point).derivative,
             tensor({4., -2., -9.})));
}

TEST_CASE("a backward that is not written in ops works once, and refuses a second order") {
  const CustomOp square(
      "raw_square", [](const Tensors& x) { return x[0] * x[0]; },
      [](const CustomBackward& b) { return tensor(2 * b.input().item<double>() * b.grad().item<double>()); });
  const Tensor x = variable(tensor(3.));
  const Tensor slope = grad(square(x), {x}, {.create_graph = true})[0];
  CHECK(slope.item<double>() == 6);
  CHECK(throws<AutogradError>([&] { slope.backward(); }, {"raw_square", "cannot be differentiated"}));
  CHECK(throws<AutogradError>([&] { jvp(square, x, x); }, {"raw_square"}));
}

Tensor times_second_output(const CustomBackward& b) { return b.grad() * b.output(1); }

TEST_CASE("an extra output that carries a statistic has the derivatives of the forward's ops") {
  const CustomOp sine(
      "sine",
      [](const Tensors& x) {
        return Tensors{sin(x[0]), cos(x[0])};
      },
      times_second_output);
  const Tensor x = variable(tensor(1.));
  Tensor derivative = sine(x);
  for (const double exact : {std::cos(1.), -std::sin(1.), -std::cos(1.), std::sin(1.)}) {
    derivative = grad(derivative, {x}, {.create_graph = true})[0];
    CHECK(derivative.item<double>() == Approx(exact).epsilon(1e-14));
  }
}

TEST_CASE("such an output may be a mask, or be computed from inputs that depend on each other") {
  const CustomOp ramp(
      "ramp",
      [](const Tensors& x) {
        return Tensors{relu(x[0]), cast(x[0] > 0, x[0].dtype())};
      },
      times_second_output);
  CHECK(same(hessian([&](const Tensor& x) { return square(ramp(x)); }, tensor(3.)), tensor(2.)));

  const CustomOp growth(
      "growth",
      [](const Tensors& x) {
        return Tensors{exp(x[0] + x[1]), exp(x[0] + x[1])};
      },
      [](const CustomBackward& b) { return Tensors(2, times_second_output(b)); });
  CHECK(same(hessian([&](const Tensor& x) { return growth(x, x * 2); }, tensor(0.)), tensor(9.)));
}

TEST_CASE("one that ops alone do not repeat refuses a second derivative, and leaves the random stream alone") {
  const CustomOp raw(
      "raw",
      [](const Tensors& x) {
        return Tensors{sin(x[0]), tensor(std::cos(x[0].item<double>()))};
      },
      times_second_output);
  CHECK(throws<AutogradError>([&] { hessian(raw, tensor(1.)); }, {"raw", "output 1"}));
  CHECK(jvp(raw, tensor(0.), tensor(5.)).derivative.item<double>() == 5);

  const auto draw = [](const Tensors& x) { return Tensors{x[0], x[0] * rand({})}; };
  manual_seed(3);
  CHECK(throws<AutogradError>([&] { hessian(CustomOp("noisy", draw, times_second_output), tensor(1.)); }, {"noisy"}));
  CHECK(random_state() == RandomState{.seed = 3, .position = 1});
}

TEST_CASE("a backward that mixes ops with reads refuses the derivatives that would miss something") {
  using Slope = Tensor (*)(const Tensor&);
  const Slope slope = GENERATE(
      as<Slope>(), [](const Tensor& x) { return tensor(2 * x.item<double>()); },
      [](const Tensor& x) { return tensor(2 * *contiguous(x).data<double>()); },
      [](const Tensor& x) {
        const GradMode recorded(true);
        const Tensor leaf = variable(x);
        return grad(square(leaf), {leaf})[0];
      });
  const CustomOp mixed(
      "mixed", [](const Tensors& x) { return square(x[0]); },
      [&](const CustomBackward& b) { return b.grad() * slope(b.input()); });
  CHECK(throws<AutogradError>([&] { hessian(mixed, tensor(3.)); }, {"mixed", "cannot be differentiated"}));
  // It is linear in the upstream gradient, and that is all that a forward derivative needs.
  CHECK(jvp(mixed, tensor(3.), tensor(5.)).derivative.item<double>() == 30);
}

TEST_CASE("an op that is marked once differentiable has a first derivative and no other") {
  Tensor slope;
  const CustomOp marked(
      "marked",
      [&](const Tensors& x) {
        slope = cos(x[0]);
        return sin(x[0]);
      },
      [&](const CustomBackward& b) { return b.grad() * slope; }, {.once_differentiable = true});
  const Tensor x = variable(tensor(0.));
  CHECK(grad(marked(x), {x}, {.create_graph = true})[0].item<double>() == 1);
  CHECK(throws<AutogradError>([&] { hessian(marked, x); }, {"marked", "once_differentiable"}));
  CHECK(throws<AutogradError>([&] { jvp(marked, x, x); }, {"marked", "once_differentiable"}));
}

TEST_CASE("a linear custom op has a second derivative of zero") {
  const CustomOp same_value("same_value", first, [](const CustomBackward& b) { return b.grad(); });
  CHECK(same(hessian(same_value, tensor(3.)), tensor(0.)));
}

TEST_CASE("what a custom backward returns is checked") {
  const auto sweep = [](auto backward) { sum(CustomOp("mine", first, backward)(variable(ones({2})))).backward(); };
  using B = const CustomBackward&;
  CHECK(throws<AutogradError>([&] { sweep([](B) { return ones({3}); }); }, {"mine", "float32[3]", "float32[2]"}));
  CHECK(throws<AutogradError>([&] { sweep([](B) { return ones({2}, DType::float64); }); }, {"mine", "float64[2]"}));
  CHECK(throws<AutogradError>([&] { sweep([](B) { return Tensors(2); }); }, {"mine", "1 inputs", "returned 2"}));
  CHECK(throws<ValueError>([&] { sweep([](B b) { return b.input(1); }); }, {"mine", "input 1"}));
  CHECK_NOTHROW(sweep([](B) { return Tensor(); }));
}

TEST_CASE("an exception in a custom op reaches the caller and leaves the library usable") {
  const auto refuse = [](const auto& /*argument*/) -> Tensor { throw std::logic_error("mine"); };
  const Tensor x = variable(tensor(2.F));
  CHECK_THROWS_AS(CustomOp("forward_throws", refuse, refuse)(x), std::logic_error);
  CHECK_THROWS_AS(CustomOp("backward_throws", first, refuse)(x).backward(), std::logic_error);
  (x * x).backward();
  CHECK(x.grad().item<float>() == 4);
  CHECK(throws<AxisError>([&] { sum(x, 1); }, {"sum: axis"}));
}

TEST_CASE("an observer sees a custom call as one op, and can repeat it") {
  struct Recorder : detail::Observer {
    void on_call(const detail::OpCall& call) override { calls.push_back(call); }
    std::vector<detail::OpCall> calls;
  };
  const Tensor two = tensor(2.);
  const std::vector<detail::OpCall> calls = [&] {
    Recorder recorder;
    neg(product_and_quotient()(two, two));
    return std::move(recorder.calls);
  }();
  REQUIRE(calls.size() == 2);
  CHECK(std::string(calls[0].name) == "product_and_quotient");
  CHECK_FALSE(calls[1].rerun);
  const Tensor x = variable(tensor(6.));
  CHECK(same(grad(calls[0].rerun({x, two})[1], {x})[0], tensor(0.5)));
}

TEST_CASE("a write to a gradient that others may share is an error") {
  const auto doubled = [](const Tensor& g) {
    assign(g, g * 2);
    return g;
  };
  const Tensor x = variable(tensor({1., 2.}));
  const auto sweep = [&](const Tensor& y) { sum((x * 1 + y) * tensor({3., 4.})).backward(); };
  const CustomOp writing("writing", first, [&](const CustomBackward& b) { return doubled(b.grad()); });
  CHECK(throws<AutogradError>([&] { sweep(writing(x)); }, {"writing", "wrote in place to grad()"}));
  const Tensor hooked = exp(x);
  on_grad(hooked, doubled);
  CHECK(throws<AutogradError>([&] { sweep(hooked); }, {"on_grad", "exp", "wrote in place"}));

  x.clear_grad();
  sweep(CustomOp("cloning", first, [&](const CustomBackward& b) { return doubled(clone(b.grad())); })(x));
  CHECK(same(x.grad(), tensor({9., 12.})));
}

}  // namespace
}  // namespace subgrad::test
