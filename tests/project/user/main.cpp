// Checks a gradient, trains a model and replays the case file that it is given.

#include <subgrad/subgrad.hpp>

namespace sg = subgrad;

bool own_libraries_work();

int main(int /*argc*/, char** argv) {  // NOLINT(bugprone-exception-escape)
  const sg::Tensor x = sg::tensor({{0.F, 0.F}, {0.F, 1.F}, {1.F, 0.F}, {1.F, 1.F}});
  const sg::Tensor labels = sg::tensor({0, 1, 1, 0});
  sg::Sequential model{sg::Linear(2, 16), sg::relu, sg::Linear(16, 2)};
  const auto loss = [&] { return sg::cross_entropy(model(x), labels); };
  const bool checked = sg::gradcheck(loss, model.parameters()).passed();

  sg::Adam optimizer(model.parameters(), {.learning_rate = 0.02});
  for (int step = 0; step < 200; ++step) {
    optimizer.clear_grad();
    loss().backward();
    optimizer.step();
  }
  const bool learned = loss().item<float>() < 0.05F;

  const bool replayed = sg::replay({argv[1]}).passed();
  const bool coexists = own_libraries_work();
  std::cout << std::boolalpha << "checked " << checked << ", learned " << learned << ", replayed " << replayed
            << ", coexists " << coexists << '\n';
  return checked && learned && replayed && coexists ? 0 : 1;
}
