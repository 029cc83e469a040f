#include <subgrad/subgrad.hpp>

#include <cmath>

#include "support/catch.hpp"

namespace sg = subgrad;

namespace {

void step_on(sg::SGD& optimizer, const sg::Tensor& loss) {
  optimizer.clear_grad();
  loss.backward();
  optimizer.step();
}

/// Five steps on the sum of cubes from [1, -2, 0.5]. The expected values are torch.optim.SGD's in float64.
void check_against_pytorch(sg::SGDOptions options, const std::vector<double>& expected) {
  options.learning_rate = 0.05;
  const sg::Tensor w = sg::variable(sg::tensor({1.0, -2.0, 0.5}));
  sg::SGD optimizer({w}, options);
  for (int step = 0; step < 5; ++step) step_on(optimizer, sg::sum(w * w * w));
  const std::vector<double> actual = w.to_vector<double>();
  for (size_t i = 0; i < expected.size(); ++i) CHECK(std::abs(actual[i] / expected[i] - 1) < 1e-12);
}

}  // namespace

TEST_CASE("SGD takes PyTorch's steps under each option") {
  check_against_pytorch({}, {0.5410394395778368, -25.936678082192117, 0.3568418006625074});
  check_against_pytorch({.momentum = 0.9}, {-0.16875774433142396, -104.28865008789936, 0.1365065551164136});
  check_against_pytorch({.momentum = 0.9, .dampening = 0.25},
                        {-0.05229228622959838, -45.36558158621185, 0.18236593184585637});
  check_against_pytorch({.momentum = 0.9, .weight_decay = 0.1},
                        {-0.20045061839298753, -99.37241823889116, 0.11561496867435393});
  check_against_pytorch({.momentum = 0.9, .weight_decay = 0.1, .nesterov = true},
                        {-0.1684940438279089, -5171.879335422498, 0.09152602037881997});
}

TEST_CASE("a new learning rate scales the whole velocity") {
  const sg::Tensor w = sg::variable(sg::tensor(10.f));
  sg::SGD optimizer({w}, {.learning_rate = 1, .momentum = 0.5});
  step_on(optimizer, 2 * w);  // velocity 2
  optimizer.set_learning_rate(0.25);
  step_on(optimizer, 2 * w);  // velocity 3
  CHECK(optimizer.learning_rate() == 0.25);
  CHECK(w.item<float>() == 10 - 2 - 0.75);
  CHECK(w.dtype() == sg::DType::float32);
}

TEST_CASE("SGD leaves alone a parameter without a gradient, whatever its velocity") {
  const sg::Tensor a = sg::variable(sg::tensor(4.0));
  const sg::Tensor b = sg::variable(sg::tensor(4.0));
  sg::SGD optimizer({a, b}, {.learning_rate = 1, .momentum = 0.5});
  step_on(optimizer, a + b);
  step_on(optimizer, a * 1);
  CHECK(a.item<double>() == 1.5);
  CHECK(b.item<double>() == 3);
}

TEST_CASE("a step leaves the gradient as it was") {
  const sg::Tensor w = sg::variable(sg::tensor(4.0));
  sg::SGD optimizer({w}, {.learning_rate = 0.5, .momentum = 0.5, .weight_decay = 1});
  (3 * w).backward();
  optimizer.step();
  optimizer.step();
  CHECK(w.grad().item<double>() == 3);
}

TEST_CASE("tied weights are updated once") {
  const sg::Tensor w = sg::variable(sg::tensor(4.0));
  sg::SGD optimizer({w, w}, {.learning_rate = 0.5});
  step_on(optimizer, w + w);
  CHECK(w.item<double>() == 3);
}

TEST_CASE("a step makes a pending backward over the old weights an error") {
  const sg::Tensor w = sg::variable(sg::tensor(4.0));
  sg::SGD optimizer({w});
  const sg::Tensor pending = w * w;
  step_on(optimizer, w * 2);
  CHECK_THROWS_AS(pending.backward(), sg::AutogradError);
}

TEST_CASE("SGD refuses parameters and settings that cannot train") {
  const sg::Tensor w = sg::variable(sg::tensor(1.0));
  CHECK_THROWS_AS(sg::SGD(std::vector<sg::Tensor>()), sg::ValueError);
  CHECK_THROWS_AS(sg::SGD({w, sg::tensor(1.0)}), sg::ValueError);
  CHECK_THROWS_AS(sg::SGD({w * 2}), sg::ValueError);
  CHECK_THROWS_AS(sg::SGD({w}, {.learning_rate = -1}), sg::ValueError);
  CHECK_THROWS_AS(sg::SGD({w}, {.momentum = NAN}), sg::ValueError);
  CHECK_THROWS_AS(sg::SGD({w}, {.nesterov = true}), sg::ValueError);
  CHECK_THROWS_AS(sg::SGD({w}, {.momentum = 0.9, .dampening = 0.1, .nesterov = true}), sg::ValueError);
  CHECK_THROWS_AS(sg::SGD({w}).set_learning_rate(INFINITY), sg::ValueError);
}
