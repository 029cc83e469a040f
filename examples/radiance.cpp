// Recovers a glowing fog on the line from 0 to 1 from what rays through it see, as NeRF does in three dimensions.
// The light that reaches a sample is dimmed by all the fog before it but not by its own: an exclusive cumsum.

#include <subgrad/subgrad.hpp>

#include <cstdio>
#include <numbers>
#include <string>

#include "flags.hpp"

namespace sg = subgrad;

namespace {

constexpr int64_t samples = 48;  // along a ray

struct Fog {
  sg::Tensor density;
  sg::Tensor brightness;
};

/// Three clouds, in a light that changes slowly.
Fog scene(const sg::Tensor& x) {
  const auto cloud = [&](double centre, double radius) { return sg::exp(-sg::square((x - centre) / radius)); };
  return {6 * cloud(0.2, 0.05) + 3 * cloud(0.5, 0.1) + 8 * cloud(0.8, 0.04), 0.5 + 0.4 * sg::sin(7 * x)};
}

/// A small network over sines and cosines of the position.
struct Field : sg::Module {
  Fog operator()(const sg::Tensor& x) const {
    const sg::Tensor phases = sg::unsqueeze(x, -1) * frequencies;
    const std::vector<sg::Tensor> y = sg::unbind(net(sg::concat({sg::sin(phases), sg::cos(phases)}, -1)), -1);
    return {sg::softplus(y[0]), sg::sigmoid(y[1])};
  }

  void name_parts(sg::Parts& parts) override {
    parts.constant("frequencies", frequencies);
    parts.module("net", net);
  }

  sg::Tensor frequencies = sg::tensor({1.f, 2.f, 4.f, 8.f}) * std::numbers::pi;
  sg::Sequential net{sg::Linear(8, 32), sg::silu, sg::Linear(32, 32), sg::silu, sg::Linear(32, 2)};
};

/// The light and the opacity [rays, 2] that each ray gathers from its start to its end; `rays` is [2, rays, 1].
sg::Tensor render(const auto& field, const sg::Tensor& rays) {
  const sg::Tensor stride = (rays[1] - rays[0]) / samples;
  const Fog fog = field(rays[0] + stride * (sg::arange(samples) + 0.5));
  const sg::Tensor depth = fog.density * sg::abs(stride);
  const sg::Tensor transmitted = sg::exp(-sg::cumsum(depth, 1, {.exclusive = true}));
  const sg::Tensor weights = transmitted * -sg::expm1(-depth);
  return sg::stack({sg::sum(weights * fog.brightness, 1), sg::sum(weights, 1)}, 1);
}

sg::Tensor loss_of(const Field& field, const sg::Tensor& rays) {
  return sg::mse_loss(render(field, rays), render(scene, rays));
}

void draw(const std::string& path, const Field& field) {
  const sg::Tensor x = sg::linspace(0, 1, 400);
  const Fog truth = scene(x), fit = field(x);
  // Brightness alone cannot be seen where there is no fog.
  const sg::Slice some{.step = 4};
  sg::Plot({.title = "A radiance field on a line", .x_label = "position"})
      .line("density", x, truth.density)
      .line("light given off", x, truth.density * truth.brightness)
      .scatter("fitted density", x[some], fit.density[some])
      .scatter("fitted light", x[some], (fit.density * fit.brightness)[some])
      .save(path);
}

}  // namespace

int main(int argc, char** argv) try {
  std::string out = "radiance.svg";
  uint64_t seed = 0;
  bool compile = false;
  int64_t rays = 64, steps = 1000;
  double rate = 0.01;
  const CLI::Range positive(1, 1000000000);
  CLI::App app("Fits a one-dimensional radiance field by volume rendering");
  app.option_defaults()->always_capture_default();
  app.add_option("--out", out, "The picture of the fit");
  app.add_option("--seed", seed, "Seed of the first weights and of the rays");
  app.add_option("--rays", rays, "Rays in a step")->check(positive);
  app.add_option("--steps", steps, "Steps of Adam")->check(positive);
  app.add_option("--rate", rate, "Learning rate of the first step");
  app.add_flag("--compile", compile, "Run the training step as a plan of fused kernels");
  examples::parse_flags(app, argc, argv);

  sg::manual_seed(seed);
  const Field field;
  const sg::Tensor test_rays = sg::rand({2, 1000, 1});
  const auto before = loss_of(field, test_rays).item<double>();

  sg::Adam optimizer(field.parameters(), {.learning_rate = rate});
  optimizer.set_schedule(sg::cosine_schedule(steps));
  const auto eager_step = [&] {
    sg::Tensor loss = loss_of(field, sg::rand({2, rays, 1}));
    optimizer.clear_grad();
    loss.backward();
    optimizer.step();
    return loss;
  };
  const auto train = sg::compile(eager_step, {.enabled = compile});
  sg::Progress progress(steps);
  for (int64_t step = 0; step < steps; ++step) progress.advance({{"loss", train().item<double>()}});

  const auto after = loss_of(field, test_rays).item<double>();
  draw(out, field);
  std::printf("loss: from %.3g to %.3g, down %.0f times\n", before, after, before / after);
} catch (const std::exception& error) {
  std::cerr << "radiance: " << error.what() << '\n';
  return examples::bad_input;
}
