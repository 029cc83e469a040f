// Gaussian process regression. It fits the kernel's settings by the marginal likelihood, and predicts with error bars.

#include <subgrad/subgrad.hpp>

#include <cmath>
#include <cstdio>
#include <numbers>

#include "flags.hpp"

namespace sg = subgrad;

constexpr sg::DType dtype = sg::DType::float64;

/// The settings are logarithms, so that they stay positive.
struct GaussianProcess {
  sg::Tensor log_length = sg::variable(sg::zeros({}, dtype));
  sg::Tensor log_signal = sg::variable(sg::zeros({}, dtype));
  sg::Tensor log_noise = sg::variable(sg::zeros({}, dtype));

  /// The covariances [n, m] between the points `a` [n, d] and `b` [m, d].
  sg::Tensor kernel(const sg::Tensor& a, const sg::Tensor& b) const {
    return sg::exp(2 * log_signal - 0.5 * sg::square(sg::cdist(a, b) / sg::exp(log_length)));
  }

  /// The Cholesky factor of the covariances of the observations at `x`.
  sg::Tensor factor(const sg::Tensor& x) const {
    return sg::cholesky(kernel(x, x) + sg::exp(2 * log_noise) * sg::eye(x.size(0), dtype));
  }

  /// The negative logarithm of the marginal likelihood, for each point.
  sg::Tensor loss(const sg::Tensor& x, const sg::Tensor& y) const {
    const sg::Tensor l = factor(x);
    return sg::mean(0.5 * sg::square(sg::solve_triangular(l, y)) + sg::log(sg::diagonal(l))) +
           0.5 * std::log(2 * std::numbers::pi);
  }

  /// The mean and the standard deviation of the function at `places`.
  std::pair<sg::Tensor, sg::Tensor> predict(const sg::Tensor& x, const sg::Tensor& y, const sg::Tensor& places) const {
    const sg::Tensor l = factor(x);
    const sg::Tensor covariances = kernel(x, places);
    const sg::Tensor explained = sg::sum(sg::square(sg::solve_triangular(l, covariances)), 0);
    return {sg::matmul(sg::cholesky_solve(y, l), covariances), sg::sqrt(sg::exp(2 * log_signal) - explained)};
  }
};

int main(int argc, char** argv) try {
  bool compile = false;
  CLI::App app("Fits a Gaussian process to a noisy wave");
  app.add_flag("--compile", compile, "Run the training step as a plan of fused kernels");
  examples::parse_flags(app, argc, argv);

  // A slow wave, and a much faster one that stands for noise.
  const sg::Tensor t = sg::linspace(0, 10, 200, dtype);
  const sg::Tensor x = sg::unsqueeze(t, 1);
  const sg::Tensor y = sg::sin(t) + 0.2 * sg::sin(997 * t * t);

  const GaussianProcess model;
  sg::Adam optimizer({model.log_length, model.log_signal, model.log_noise}, {.learning_rate = 0.1});
  const auto eager_step = [&] {
    optimizer.clear_grad();
    sg::Tensor loss = model.loss(x, y);
    loss.backward();
    optimizer.step();
    return loss;
  };
  const auto train = sg::compile(eager_step, {.enabled = compile});
  for (int step = 0; step <= 100; ++step) {
    const sg::Tensor loss = train();
    if (step % 50 == 0) std::printf("step %d: loss %.6f\n", step, loss.item<double>());
  }

  const sg::NoGrad untracked;
  const sg::Tensor places = sg::tensor({2.5, 7.5, 12.0}, {3, 1});
  const auto [mean, deviation] = model.predict(x, y, places);
  for (int i = 0; i < places.size(0); ++i) {
    std::printf("f(%.1f) is %.6f, give or take %.6f\n", places[i].item<double>(), mean[i].item<double>(),
                deviation[i].item<double>());
  }
} catch (const std::exception& error) {
  std::cerr << "gaussian_process: " << error.what() << '\n';
  return examples::bad_input;
}
