// Everything that takes a function of several tensors takes it in the same forms.

#include <subgrad/catch2.hpp>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("a function may take its tensors one by one wherever it may take a vector") {
  const auto f = [](const Tensor& x, const Tensor& y) { return sum(x * y); };
  const Tensor x = variable(tensor({1.0, 2.0}));
  const Tensor y = variable(tensor({3.0, 5.0}));

  CHECK(same(value_and_grad(f, {x, y}).derivative[0], tensor({3.0, 5.0})));
  CHECK(same(grad(checkpoint(f, {x, y}), {y})[0], tensor({1.0, 2.0})));
  CHECK(trace(f, {{"x", x}, {"y", y}}).run({{"x", y}, {"y", y}})["output"].item<double>() == 34);
  CHECK_THAT(gradcheck(f, {x, y}), Passes());
  const CustomOp dot("dot", f, [](const CustomBackward& b) {
    return Tensors{b.grad() * b.input(1), b.grad() * b.input(0)};
  });
  CHECK(dot(x, y).item<double>() == 13);

  CHECK(throws<ValueError>([&] { checkpoint(f, {x, y, x}); }, {"checkpoint", "takes 2 tensors, but 3"}));
}

}  // namespace
}  // namespace subgrad::test
