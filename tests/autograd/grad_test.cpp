#include <sstream>
#include <thread>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

Tensor two_and_three() { return variable(tensor({2.F, 3.F})); }

TEST_CASE("backward adds up until the gradient is cleared") {
  const Tensor x = two_and_three();
  CHECK_FALSE(x.has_grad());
  CHECK(same(x.grad(), zeros({2})));
  sum(x * x).backward();
  const Tensor first = x.grad();
  sum(x).backward();
  CHECK(same(x.grad(), tensor({5.F, 7.F})));
  CHECK(same(first, tensor({4.F, 6.F})));
  CHECK_FALSE(x.grad().requires_grad());
  x.clear_grad();
  CHECK_FALSE(x.has_grad());
  sum(-x).backward();
  CHECK(same(x.grad(), tensor({-1.F, -1.F})));
}

TEST_CASE("set_grad replaces what was collected") {
  const Tensor x = two_and_three();
  const Tensor given = tensor({10.F, 20.F});
  sum(x).backward();
  set_grad(x, given);
  sum(x).backward();
  CHECK(same(x.grad(), tensor({11.F, 21.F})));
  CHECK(same(given, tensor({10.F, 20.F})));
  CHECK_THROWS_AS(set_grad(x, zeros({3})), ShapeError);
}

TEST_CASE("collected gradients share nothing with grad_output or with each other") {
  const Tensor x = two_and_three();
  const Tensor y = two_and_three();
  const Tensor upstream = tensor({1.F, 2.F});
  (x + y).backward({.grad_output = upstream});
  (x + x).backward({.grad_output = upstream});
  CHECK(same(upstream, tensor({1.F, 2.F})));
  assign(upstream, 0);
  CHECK(same(x.grad(), tensor({3.F, 6.F})));
  CHECK(same(y.grad(), tensor({1.F, 2.F})));
}

TEST_CASE("each op of a graph with shared parts is swept once") {
  const Tensor x = variable(tensor(1.0));
  Tensor y = x;
  for (int i = 0; i < 200; ++i) y = y * 1 + y;
  CHECK(same(grad(y, {x})[0], tensor(0x1p200)));
}

TEST_CASE("grad returns gradients for variables and intermediates, and collects nothing") {
  const Tensor x = two_and_three();
  const Tensor unused = variable(ones({3}));
  const Tensor h = x * 2;
  const Tensor y = h * h;
  const Tensors g = grad(y, {x, h, unused, x, y}, {.grad_output = tensor({1.F, 10.F})});
  CHECK(same(g[0], tensor({16.F, 240.F})));
  CHECK(same(g[1], tensor({8.F, 120.F})));
  CHECK(same(g[2], zeros({3})));
  CHECK(same(g[3], g[0]));
  CHECK(same(g[4], tensor({1.F, 10.F})));
  CHECK_FALSE(g[0].requires_grad());
  CHECK_FALSE(x.has_grad());
}

TEST_CASE("create_graph gives derivatives of any order") {
  const Tensor x = variable(tensor(2.0));
  Tensor y = x * x * x * x;
  for (const double expected : {32, 48, 48, 24}) {
    y = grad(y, {x}, {.create_graph = true})[0];
    CHECK(same(y, tensor(expected)));
  }
}

TEST_CASE("a gradient penalty can be swept into the variables") {
  const Tensor x = two_and_three();
  const Tensor loss = sum(x * x);
  const Tensor slope = grad(loss, {x}, {.create_graph = true})[0];
  (loss + sum(slope * slope)).backward();
  CHECK(same(x.grad(), tensor({20.F, 30.F})));
}

TEST_CASE("a second sweep needs retain_graph") {
  const Tensor x = two_and_three();
  const Tensor y = sum(x * x);
  y.backward({.retain_graph = true});
  CHECK(same(grad(y, {x}, {.retain_graph = true})[0], tensor({4.F, 6.F})));
  y.backward();
  CHECK(throws<AutogradError>([&] { y.backward(); }, {"retain_graph"}));
  CHECK(throws<AutogradError>([&] { grad(y, {x}); }, {"retain_graph"}));
  CHECK(same(x.grad(), tensor({8.F, 12.F})));
}

TEST_CASE("a sweep that cannot start says why") {
  const Tensor x = two_and_three();
  CHECK(throws<Error>([&] { (x * 2).backward(); }, {"grad_output", "[2]"}));
  CHECK(throws<Error>([&] { grad(x * 2, {x}); }, {"grad_output", "[2]"}));
  CHECK(throws<ShapeError>([&] { grad(x * 2, {x}, {.grad_output = ones({3})}); }, {"[2]", "[3]"}));
  CHECK(throws<AutogradError>([&] { sum(detach(x)).backward(); }, {"variable"}));
  CHECK(throws<AutogradError>([&] { grad(tensor(1.F), {x}); }, {"variable"}));
  CHECK(throws<AutogradError>([&] { grad(sum(x), {ones({2})}); }, {"variable"}));
  CHECK_FALSE(x.has_grad());
}

TEST_CASE("detach, variable and results that are not floats cut the graph") {
  const Tensor x = two_and_three();
  for (const Tensor& cut : {detach(x), x > 0, argmax(x), cast(x, DType::int32)}) CHECK_FALSE(cut.requires_grad());
  sum(x * detach(x) + variable(x * x)).backward();
  CHECK(same(x.grad(), tensor({2.F, 3.F})));
}

TEST_CASE("NoGrad holds for its scope and its thread alone") {
  const Tensor x = two_and_three();
  {
    const NoGrad guard;
    {
      const GradMode enabled(true);
      CHECK((x * 2).requires_grad());
    }
    CHECK_FALSE((x * 2).requires_grad());
    CHECK_FALSE(reshape(x, {2}).requires_grad());
    bool tracked_elsewhere = false;
    std::thread([&] { tracked_elsewhere = (x * 2).requires_grad(); }).join();
    CHECK(tracked_elsewhere);
  }
  CHECK((x * 2).requires_grad());
}

TEST_CASE("a sweep that fails leaves recording on") {
  const Tensor x = two_and_three();
  const Tensor y = sum(x * x);
  assign(detach(x), 0);
  CHECK_THROWS_AS(y.backward(), AutogradError);
  CHECK(grad_enabled());
}

TEST_CASE("the tape lists each recorded op once, oldest first") {
  const Tensor x = variable(ones({2, 3}));
  const Tensor h = x * ones({3});
  const Tensor y = reduce_max(h + h, 1);
  std::ostringstream out;
  out << Tape(y);
  CHECK(mentions(out.str(), {"%1 = mul(%0, float32[3]) -> float32[2, 3]\n", "%2 = add(%1, %1) -> float32[2, 3]\n"}));
  const Tape tape(y);
  REQUIRE(tape.size() == 4);
  CHECK(tape[0].op == "variable");
  CHECK_FALSE(tape[1].inputs[1].source.has_value());
  CHECK(tape[3].op == "reduce_max");
  CHECK(tape[3].inputs[0].source == 2U);
  CHECK(tape[3].inputs[0].shape == Shape{2, 3});
  CHECK(tape[3].outputs[0].shape == Shape{2});
  CHECK(Tape(detach(y)).empty());
}

TEST_CASE("a rule that works in place leaves alone a gradient that was asked for, given or shared") {
  const Tensor x = variable(tensor({-1.F, 2.F}));
  const Tensor y = relu(x);
  const Tensor weights = tensor({3.F, 5.F});
  const std::vector<Tensor> both = grad(sum(y * weights), {y, x}, {.retain_graph = true});
  CHECK(same(both[0], tensor({3.F, 5.F})));
  CHECK(same(both[1], tensor({0.F, 5.F})));
  CHECK(same(grad(sum((x + y) * weights), {x}, {.retain_graph = true})[0], tensor({3.F, 10.F})));
  CHECK(same(grad(y, {x}, {.grad_output = weights})[0], tensor({0.F, 5.F})));
  CHECK(same(weights, tensor({3.F, 5.F})));
}

}  // namespace
}  // namespace subgrad::test
