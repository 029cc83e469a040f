// An op of your own with a hand-written derivative, and the check that it is right.

#include <subgrad/subgrad.hpp>

namespace sg = subgrad;

int main() try {
  // The Huber loss: x^2 / 2 near zero, and |x| - 1/2 further out. Its slope is x, held between -1 and 1.
  const sg::CustomOp huber(
      "huber",
      [](const std::vector<sg::Tensor>& inputs) {
        const sg::Tensor size = sg::abs(inputs[0]);
        return sg::where(size < 1, size * size / 2, size - 0.5);
      },
      [](const sg::CustomBackward& b) { return b.grad() * sg::clamp(b.input(), {.min = -1, .max = 1}); });

  const sg::Tensor x = sg::variable(sg::tensor({-3.F, -1.F, 0.F, 0.5F, 1.F}));
  sg::sum(huber(x)).backward();
  std::cout << x.grad() << '\n';

  // The slope has kinks at -1 and 1, where the second check has to decide a subgradient.
  const auto f = [&](const sg::Tensor& input) { return huber(input); };
  const sg::GradcheckReport first = sg::gradcheck(f, x);
  const sg::GradcheckReport second = sg::gradgradcheck(f, x);
  std::cout << first << '\n' << second << '\n';
  return first.passed() && second.passed() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
