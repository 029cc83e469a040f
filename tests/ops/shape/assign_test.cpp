#include "support/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("assign broadcasts, casts and writes through views") {
  const Tensor x = zeros({2, 3});
  assign(x, tensor({1, 2, 3}));
  assign(slice(x, 1, -1), 9);
  CHECK(same(x, tensor<float>({{1, 2, 9}, {1, 2, 9}})));
}

TEST_CASE("assign reads overlapping values before it writes") {
  const Tensor x = arange(1000);
  assign(x, flip(x));
  CHECK(same(x, arange(999, -1, -1)));
  assign(slice(x, 0, 1), slice(x, 0, 0, -1));
  CHECK(same(slice(x, 0, 1), arange(999, 0, -1)));
}

TEST_CASE("a write that would have to be recorded is refused, and changes nothing") {
  Tensor w = variable(ones({2}));
  const Tensor plain = zeros({2});
  CHECK(throws<AutogradError>([&] { assign(w, 0); }, {"NoGrad"}));
  CHECK(throws<AutogradError>([&] { assign(plain, w); }, {"NoGrad"}));
  CHECK(throws<AutogradError>([&] { w -= 1; }, {"NoGrad"}));
  CHECK(same(w, ones({2})));
  CHECK(same(plain, zeros({2})));
}

TEST_CASE("compound operators update a variable in place") {
  Tensor w = variable(tensor({1.F, 2.F}));
  const Tensor other_handle = w;
  const NoGrad guard;
  w += 3;
  w *= tensor({2.F, 4.F});
  w -= w / 2;
  w /= 2;
  CHECK(is_variable(w));
  CHECK(same(other_handle, tensor({2.F, 5.F})));
}

TEST_CASE("compound operators rebind any other tensor, differentiably") {
  const Tensor w = variable(tensor(3.F));
  const Tensor start = tensor(1.F);
  Tensor total = start;
  total += w;
  total *= w;
  CHECK(same(start, tensor(1.F)));
  CHECK(same(grad(total, {w})[0], tensor(7.F)));
}

TEST_CASE("a saved value that was overwritten is an error that names the op") {
  const Tensor x = variable(tensor({1.F, 2.F}));
  const Tensor factor = tensor({3.F, 4.F});
  SECTION("an input, through a view") {
    const Tensor y = sum(x * factor);
    assign(slice(factor, 0, 1), 0);
    CHECK(throws<AutogradError>([&] { y.backward(); }, {"mul"}));
  }
  SECTION("an output") {
    const Tensor y = exp(x);
    assign(detach(y), 0);
    CHECK(throws<AutogradError>([&] { sum(y).backward(); }, {"exp"}));
  }
}

TEST_CASE("a value that no wanted gradient needs may be overwritten") {
  const Tensor x = variable(tensor({1.F, 2.F}));
  const Tensor y = sum(x * tensor({3.F, 4.F}) + x);
  assign(detach(x), 0);
  y.backward();
  CHECK(same(x.grad(), tensor({4.F, 5.F})));
}

}  // namespace
}  // namespace subgrad::test
