// Checks a gradient, trains a model on the CPU and on OpenCL, and replays the case file that it is given.

#include <subgrad/subgrad.hpp>

namespace sg = subgrad;

bool own_libraries_work();

namespace {

/// Trains a model for XOR. On the CPU it first checks its gradient.
bool learns_on(sg::Device device) {
  const sg::DefaultDevice guard(device);
  const sg::Tensor x = sg::to(sg::tensor({{0.F, 0.F}, {0.F, 1.F}, {1.F, 0.F}, {1.F, 1.F}}), device);
  const sg::Tensor labels = sg::to(sg::tensor({0, 1, 1, 0}), device);
  sg::Sequential model{sg::Linear(2, 16), sg::relu, sg::Linear(16, 2)};
  const auto loss = [&] { return sg::cross_entropy(model(x), labels); };
  const bool checked = !device.is_cpu() || sg::gradcheck(loss, model.parameters()).passed();

  sg::Adam optimizer(model.parameters(), {.learning_rate = 0.02});
  for (int step = 0; step < 200; ++step) {
    optimizer.clear_grad();
    loss().backward();
    optimizer.step();
  }
  std::cout << "loss on " << loss().device() << ": " << loss() << '\n';
  return checked && loss().item<float>() < 0.05F;
}

}  // namespace

int main(int /*argc*/, char** argv) {  // NOLINT(bugprone-exception-escape)
  const bool learned = learns_on(sg::Device("cpu")) && learns_on(sg::Device("opencl"));
  const bool replayed = sg::replay({argv[1]}).passed();
  const bool coexists = own_libraries_work();
  std::cout << std::boolalpha << "learned " << learned << ", replayed " << replayed << ", coexists " << coexists
            << '\n';
  return learned && replayed && coexists ? 0 : 1;
}
