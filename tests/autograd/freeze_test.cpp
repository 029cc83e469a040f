// Frozen parameters, and the writes that reach them.

#include "support/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("a tape from before freeze feeds the parameter after unfreeze") {
  const Tensor d = variable(ones({2}));
  const Tensor g = variable(ones({2}));
  const Tensor d_loss = sum(d * d);
  freeze(d);
  const Tensor g_loss = sum(d * g);
  unfreeze(d);
  CHECK(same(grad(d_loss, {d}, {.retain_graph = true})[0], full({2}, 2)));
  (d_loss + g_loss).backward();
  CHECK(same(d.grad(), full({2}, 2)));
  CHECK(same(g.grad(), ones({2})));
}

TEST_CASE("a parameter drops its gradient and hooks when it is frozen, and then collects nothing") {
  const Tensor w = variable(tensor(3.F));
  on_grad(w, [](const Tensor& g) { return g * 100; });
  const Tensor loss = w * w;
  loss.backward({.retain_graph = true});
  freeze(w);
  freeze(w);
  loss.backward({.retain_graph = true});
  unfreeze(w);
  CHECK_FALSE(w.has_grad());
  loss.backward();
  CHECK(w.grad().item<float>() == 6);
}

TEST_CASE("a second derivative sees a parameter as it was when each op was recorded") {
  const Tensor w = variable(tensor(3.F));
  const Tensor x = variable(tensor(2.F));
  const Tensor before = w * x;
  freeze(w);
  const Tensor during = w * x * 10;
  const Tensor while_frozen = grad(before + during, {x}, {.create_graph = true})[0];
  unfreeze(w);
  const Tensor afterwards = grad(before + during, {x}, {.create_graph = true})[0];
  CHECK(grad(while_frozen, {w})[0].item<float>() == 1);
  CHECK(grad(afterwards, {w})[0].item<float>() == 1);
}

TEST_CASE("the named forms write to frozen parameters, gradients and views") {
  Linear target(2, 1);
  assign(detach(target.weight), 8);
  sum(target(ones({2}))).backward();
  mul_in_place(target.weight.grad(), 0.5);
  CHECK(same(target.weight.grad(), full({1, 2}, 0.5)));

  target.freeze();
  for (const Tensor& parameter : target.parameters()) add_in_place(parameter, 2);
  sub_in_place(target.weight(0, 1), 4);
  div_in_place(target.weight, tensor({2., 3.}));
  CHECK(same(target.weight, tensor({{5.F, 2.F}})));
}

TEST_CASE("a named form refuses what it cannot write, and changes nothing") {
  const Tensor counts = tensor({3, 4});
  CHECK(throws<DTypeError>([&] { div_in_place(counts, 2); }, {"div_in_place", "float32", "int32"}));
  CHECK(throws<ShapeError>([&] { add_in_place(counts, tensor({{1}, {2}})); }, {"add_in_place", "[2, 2]"}));
  CHECK(same(counts, tensor({3, 4})));
  CHECK(throws<AutogradError>([] { mul_in_place(variable(ones({2})), 2); }, {"mul_in_place", "NoGrad"}));
}

TEST_CASE("a compound assignment rebinds a frozen parameter, which the anomaly mode reports") {
  const Tensor w = variable(ones({2}));
  freeze(w);
  Tensor handle = w;
  {
    const AnomalyMode watch;
    CHECK(throws<AutogradError>([&] { handle -= 1; }, {"frozen parameter", "[2]", "sub_in_place"}));
    Tensor plain = ones({2});
    CHECK_NOTHROW(plain += w);
  }
  handle += 1;
  CHECK(same(handle, full({2}, 2)));
  CHECK(same(w, ones({2})));
}

}  // namespace
}  // namespace subgrad::test
