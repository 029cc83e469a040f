// Differentiating inside a compiled function, and from outside.

#include "transforms/compile/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("ties are found anew in each run") {
  const Compiled f = compile([](const Tensor& x) { return grad(reduce_max(x * x) + sum(minimum(x, 1)), {x})[0]; });
  CHECK(same(f(variable(tensor({0., 2., 3.}))), tensor({1., 0., 6.})));
  CHECK(same(f(variable(tensor({-2., 2., 1.}))), tensor({-1., 2., 0.5})));
  CHECK(f.captures() == 1);
}

TEST_CASE("gradients add up over calls, and one that was handed out stays") {
  const Tensor w = variable(tensor({1., 2.}));
  const Compiled f = compile([&](const Tensor& x) { sum(w * x).backward(); });
  const Tensor x = variable(tensor({3., 4.}));
  f(x);
  const Tensor first = w.grad();
  f(x);
  f(x);
  CHECK(same(first, tensor({3., 4.})));
  CHECK(same(w.grad(), tensor({9., 12.})));
  CHECK(same(x.grad(), tensor({3., 6.})));
  w.clear_grad();
  const Tensor other = variable(tensor({1., 1.}));
  f(other);
  CHECK(same(w.grad(), tensor({1., 1.})));
  CHECK(same(other.grad(), tensor({1., 2.})));
  CHECK(f.captures() == 2);
}

TEST_CASE("a sweep inside follows the history of its inputs") {
  const Tensor w = variable(tensor(3.));
  compile([](const Tensor& x) { (x * x).backward(); })(w * 2);
  CHECK(same(w.grad(), tensor(24.)));
  const Compiled partial = compile([](const Tensor& a, const Tensor& b) { return grad(a * b, {a})[0]; });
  CHECK(same(partial(w, variable(tensor(5.)) + 0), tensor(5.)));
  CHECK(same(partial(w, w * 2), tensor(12.)));
  CHECK(same(partial(w, w), tensor(6.)));
  CHECK(same(compile([&](const Tensor& a) { return grad(a * w, {a})[0]; })(w), tensor(6.)));
}

TEST_CASE("from outside it is one node, for its inputs and for what it captures") {
  const Tensor w = variable(tensor({1., 2.}));
  int hooked = 0;
  on_grad(w, [&](const Tensor& g) { return ++hooked, g * 10; });
  const Compiled f = compile([&](const Tensor& x) { return x * x * w; });
  const Tensor x = variable(tensor({2., 3.}));
  const Tensor y = sum(f(f(x + 0)));  // x^4 w^3
  y.backward({.retain_graph = true});
  CHECK(same(x.grad(), tensor({32., 864.})));
  CHECK(same(w.grad(), tensor({480., 9720.})));
  CHECK(hooked == 1);
  y.backward();
  CHECK(same(x.grad(), tensor({64., 1728.})));
  CHECK(throws<AutogradError>([&] { y.backward(); }, {"swept before"}));
  CHECK(f.captures() == 1);
  CHECK(steps_with(f.plan(), "in backward") == 1);

  const Tensor z = sum(f(x));
  const NoGrad no_grad;
  assign(w, 0);
  CHECK(throws<AutogradError>([&] { z.backward(); }, {"written in place"}));
  CHECK(!f(x).requires_grad());
}

TEST_CASE("a result without a gradient adds nothing, even at an infinite slope") {
  const Compiled f = compile([](const Tensor& x) { return Tensors{x * 3, sqrt(x), argmax(x, 0), detach(x)}; });
  const Tensor x = variable(tensor({0., 4.}));
  for (int call = 0; call < 3; ++call) CHECK(same(grad(sum(f(x)[0]), {x})[0], tensor({3., 3.})));
  CHECK(f.captures() == 2);
  CHECK(same(grad(sum(f(x)[1][1]), {x})[0][1], tensor(0.25)));
  CHECK(!f(x)[3].requires_grad());
}

TEST_CASE("a gradient that passes from one result to another is refused, not left out") {
  const Tensor w = variable(tensor({1., 2.}));
  const Compiled f = compile([&](const Tensor& x) {
    const Tensor features = w * x;
    return Tensors{features, sum(features * features)};
  });
  const Tensor x = tensor({3., 4.});
  Tensors y = f(x);
  CHECK(throws<AutogradError>([&] { grad(y[1], {y[0]}); }, {"result 0", "result 1"}));
  CHECK(same(grad(sum(y[0] * 2), {y[0]})[0], tensor({2., 2.})));
  CHECK(same(grad(y[1] + sum(y[0]), {y[1]})[0], tensor(1.)));
  keep_grad(y[0]);
  CHECK(throws<AutogradError>([&] { y[1].backward(); }, {"result 0"}));
  y = f(x);
  on_grad(y[0], [](const Tensor& gradient) { return gradient * 0; });
  CHECK(throws<AutogradError>([&] { y[1].backward(); }, {"result 0"}));
  CHECK(!w.has_grad());
}

TEST_CASE("a variable that is made inside, and a kept gradient, come out as they do eagerly") {
  const Tensor x = tensor({3., 4.});
  const Tensors made = compile([](const Tensor& v) {
    const Tensor point = variable(v);
    return Tensors{point, sum(point * point)};
  })(x);
  CHECK(same(grad(made[1], {made[0]})[0], tensor({6., 8.})));
  const Tensors kept = compile([](const Tensor& v) {
    const Tensor doubled = v * 2;
    keep_grad(doubled);
    return Tensors{doubled, sum(doubled * doubled)};
  })(variable(x));
  kept[1].backward();
  CHECK(same(kept[0].grad(), tensor({12., 16.})));
}

TEST_CASE("a loss may use features that the function has put aside") {
  const Tensor w = variable(tensor({1., 2.}));
  Tensor features;
  const Compiled f = compile([&](const Tensor& x) { return sum(features = w * (x + 1)); });
  for (int call = 0; call < 5; ++call) {
    const Tensor y = f(tensor({2., 3.}));
    CHECK(same(grad(y + sum(features * features), {w})[0], tensor({21., 68.})));
  }
}

TEST_CASE("higher derivatives run eagerly, with the same random numbers") {
  const Tensor w = variable(tensor(2.));
  const auto f = [&](const Tensor& x) { return sum(dropout(pow(x, 3), 0.5) * w); };
  const Compiled plan = compile(f);
  const Tensor x = variable(arange(1., 9.));
  const auto second = [&](const auto& each) {
    manual_seed(1);
    return grad(sum(square(grad(each(x), {x}, {.create_graph = true})[0])), {x, w});
  };
  CHECK(agree(second(plan), second(f)));

  const Tensor y = plan(x);
  {
    const NoGrad no_grad;
    assign(w, 5);
  }
  CHECK(throws<AutogradError>([&] { grad(y, {x}, {.create_graph = true}); }, {"has changed"}));
}

TEST_CASE("transforms and custom ops work inside") {
  const CustomOp cube(
      "cube", [](const Tensors& v) { return v[0] * v[0] * v[0]; },
      [](const CustomBackward& b) { return b.grad() * 3 * square(b.input()); });
  const Tensor w = variable(randn({3, 3}, DType::float64));
  const auto loss = [&](const Tensor& x) { return sum(cube(tanh(matmul(x, w)))); };
  const auto f = [&](const Tensor& xs) {
    const Tensor kept = checkpoint([&](const Tensor& x) { return dropout(sin(matmul(x, w)), 0.25); }, xs);
    const Tensor slope = grad(sum(square(kept)), {w}, {.create_graph = true})[0];
    return Tensors{vmap([&](const Tensor& x) { return grad(loss(x), {w})[0]; })(xs), grad(sum(square(slope)), {w})[0],
                   hessian(loss, xs[0]),
                   jacobian(
                       [](const Tensor& x) {
                         return cumsum(concat({x, x, x * x}), 0);
                       },
                       xs[1]),
                   grad(det(w) + sum(solve(w, xs[0])) + sum(svd(w).s) + sum(rfft(w).real), {w})[0]};
  };
  const Compiled plan = compile(f);
  for (uint64_t seed = 0; seed < 2; ++seed) {
    const Tensor xs = randn({5, 3}, DType::float64);
    manual_seed(seed);
    const Tensors results = plan(xs);
    manual_seed(seed);
    CHECK(agree(results, f(xs), 1e-10));
  }
  CHECK(plan.captures() == 1);
}

TEST_CASE("a backward that reads the host runs eagerly when it is asked for") {
  const CustomOp op(
      "scale", [](const Tensors& v) { return v[0] * 2; },
      [](const CustomBackward& b) { return tensor(b.grad().item<double>() * 2); });
  const Tensor x = variable(tensor(3.));
  CHECK(same(grad(compile([&](const Tensor& v) { return op(v) * v; })(x), {x})[0], tensor(12.)));
}

TEST_CASE("a tracked tensor that is kept aside is refused") {
  Tensor aside;
  const Compiled f = compile([&](const Tensor& x) { return aside = x * 2, x + 1; });
  CHECK(throws<CompileError>([&] { f(variable(ones({2}))); }, {"keeps a tracked tensor"}));
}

}  // namespace
}  // namespace subgrad::test
