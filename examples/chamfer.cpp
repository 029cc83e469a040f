// Moves a cloud of random points onto a shape by the Chamfer distance, which needs no pairing of the points: each is
// drawn towards its nearest neighbour in the other cloud.

#include <subgrad/subgrad.hpp>

#include <cstdio>
#include <numbers>
#include <string>

#include "flags.hpp"

namespace sg = subgrad;

namespace {

/// Points [count, 2] along a curve.
sg::Tensor outline(const std::string& shape, int64_t count) {
  const sg::Tensor turn = sg::arange(count) * (2 * std::numbers::pi / count);
  const sg::Tensor angle = shape == "spiral" ? 2.5 * turn : turn;
  const sg::Tensor radius = shape == "spiral" ? 0.2 + turn / 8 : 0.7 + 0.3 * sg::cos(5 * turn);
  return sg::stack({radius * sg::cos(angle), radius * sg::sin(angle)}, 1);
}

sg::Tensor chamfer(const sg::Tensor& a, const sg::Tensor& b) {
  const sg::Tensor distances = sg::sum(sg::square(sg::unsqueeze(a, 1) - b), -1);  // [points of a, points of b]
  return sg::mean(sg::reduce_min(distances, 1)) + sg::mean(sg::reduce_min(distances, 0));
}

void draw(const std::string& path, const std::string& title, const sg::Tensor& cloud, const sg::Tensor& target) {
  sg::Plot({.title = title, .equal_scales = true, .width = 520})
      .line("target", target(sg::ellipsis, 0), target(sg::ellipsis, 1))
      .scatter("cloud", cloud(sg::ellipsis, 0), cloud(sg::ellipsis, 1))
      .save(path);
}

}  // namespace

int main(int argc, char** argv) try {
  std::string shape = "flower", out = "chamfer";
  uint64_t seed = 0;
  bool compile = false;
  int64_t points = 400, steps = 300;
  double rate = 0.2;
  CLI::App app("Fits a point cloud to a shape by the Chamfer distance");
  app.option_defaults()->always_capture_default();
  app.add_option("--shape", shape, "The target")->check(CLI::IsMember({"flower", "spiral"}));
  app.add_option("--out", out, "The pictures are OUT-before.svg and OUT-after.svg");
  app.add_option("--seed", seed, "Seed of the first points");
  app.add_option("--points", points, "Points in each cloud")->check(CLI::Range(1, 10000));
  app.add_option("--steps", steps, "Steps of Adam")->check(CLI::Range(1, 1000000000));
  app.add_option("--rate", rate, "Learning rate of the first step");
  app.add_flag("--compile", compile, "Run the training step as a plan of fused kernels");
  examples::parse_flags(app, argc, argv);

  sg::manual_seed(seed);
  const sg::Tensor target = outline(shape, points);
  const sg::Tensor cloud = sg::variable(sg::randn({points, 2}));
  const auto before = chamfer(cloud, target).item<double>();
  draw(out + "-before.svg", "Before", cloud, target);

  sg::Adam optimizer({cloud}, {.learning_rate = rate});
  optimizer.set_schedule(sg::cosine_schedule(steps));
  const auto eager_step = [&] {
    sg::Tensor loss = chamfer(cloud, target);
    optimizer.clear_grad();
    loss.backward();
    optimizer.step();
    return loss;
  };
  const auto train = sg::compile(eager_step, {.enabled = compile});
  sg::Progress progress(steps);
  for (int64_t step = 0; step < steps; ++step) progress.advance({{"loss", train().item<double>()}});

  const auto after = chamfer(cloud, target).item<double>();
  draw(out + "-after.svg", "After", cloud, target);
  std::printf("loss: from %.3g to %.3g, down %.0f times\n", before, after, before / after);
} catch (const std::exception& error) {
  std::cerr << "chamfer: " << error.what() << '\n';
  return examples::bad_input;
}
