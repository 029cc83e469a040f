// An op of your own with a hand-written derivative, and the check that it is right. With --device it runs a kernel of
// its own there.

#include <subgrad/subgrad.hpp>

#include "flags.hpp"

namespace sg = subgrad;

namespace {

constexpr double delta = 1;

/// x^2 / 2 up to `delta`, and a straight line further out.
sg::Tensor huber_loss(const sg::Tensor& x) {
  if (x.device().is_cpu()) {
    const sg::Tensor size = sg::abs(x);
    return sg::where(size < delta, size * size / 2, delta * (size - delta / 2));
  }
  // One source serves CUDA and OpenCL, and every floating dtype.
  static const sg::DeviceKernel kernel(R"(
    const idx i = GLOBAL_ID;
    if (i >= y_count) return;
    const T size = fabs(LOAD(x, i));
    STORE(y, i, size < delta ? size * size / 2 : delta * (size - delta / 2));
  )");
  sg::Tensor y = sg::zeros_like(x);
  kernel.launch(x.numel(), {{"y", y}}, {{"x", x}, {"delta", delta}});
  return y;
}

/// It is written in ops, so it runs on any device and can be differentiated again.
sg::Tensor huber_gradient(const sg::CustomBackward& b) {
  return b.grad() * sg::clamp(b.input(), {.min = -delta, .max = delta});
}

}  // namespace

int main(int argc, char** argv) try {
  std::string device = "cpu";
  CLI::App app("Defines an op, and checks its first two derivatives");
  app.add_option("--device", device, "Where to run: cpu, cuda, opencl, or one with a number, as in cuda:1");
  examples::parse_flags(app, argc, argv);

  const sg::CustomOp huber("huber", huber_loss, huber_gradient);
  const sg::Tensor x = sg::variable(sg::to(sg::tensor({-3.F, -1.F, 0.F, 0.5F, 1.F}), device));
  const sg::Tensor losses = huber(x);
  sg::sum(losses).backward();
  std::cout << losses << '\n' << x.grad() << '\n';

  // The slope has kinks at -1 and 1, where the second check has to decide a subgradient.
  const auto f = [&](const sg::Tensor& input) { return huber(input); };
  const sg::GradcheckReport first = sg::gradcheck(f, x);
  const sg::GradcheckReport second = sg::gradgradcheck(f, x);
  std::cout << first << '\n' << second << '\n';
  return first.passed() && second.passed() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "custom_op: " << error.what() << '\n';
  return examples::bad_input;
}
