// Trains a small U-Net to mark the disc and the square in noisy pictures. The two are equally bright, so only their
// shapes tell them apart.

#include <cstdio>

#include "flags.hpp"
#include "unet_model.hpp"

namespace sg = subgrad;

namespace {

constexpr int64_t side = 32;

struct Pictures {
  sg::Tensor images;  // [count, 1, side, side]
  sg::Tensor labels;  // [count, side, side]: 0 for the background, 1 for the disc, 2 for the square
};

Pictures draw_pictures(int64_t count) {
  const auto uniform = [&](double low, double high) { return sg::rand({count, 1, 1}) * (high - low) + low; };
  // The pixels within a random distance of a random centre, by the p-norm.
  const auto figure = [&](double p) {
    const sg::Tensor across = sg::abs(sg::arange(side) - uniform(6, side - 6));
    const sg::Tensor down = sg::abs(sg::unsqueeze(sg::arange(side), 1) - uniform(6, side - 6));
    return sg::pow(across, p) + sg::pow(down, p) < sg::pow(uniform(4, 6), p);
  };
  const sg::Tensor disc = figure(2);
  const sg::Tensor labels = sg::where(figure(20), 2, sg::cast(disc, sg::DType::int64));
  return {sg::unsqueeze((labels > 0) + 0.2 * sg::randn(labels.shape()), 1), labels};
}

/// The intersection over the union of the pixels of one class.
double overlap(const sg::Tensor& found, const sg::Tensor& labels, int64_t label) {
  const sg::Tensor a = found == label, b = labels == label;
  return (sg::sum(sg::logical_and(a, b)) / sg::sum(sg::logical_or(a, b))).item<double>();
}

}  // namespace

int main(int argc, char** argv) try {
  uint64_t seed = 0;
  int64_t steps = 400, batch = 8, width = 8;
  bool compile = false;
  CLI::App app("Trains a U-Net to segment discs and squares");
  app.option_defaults()->always_capture_default();
  app.add_option("--seed", seed, "Seed of the weights and the pictures");
  app.add_option("--steps", steps, "Steps of Adam")->check(CLI::Range(1, 1000000000));
  app.add_option("--batch", batch, "Pictures in a step")->check(CLI::Range(1, 10000));
  app.add_option("--width", width, "Channels at the full resolution, an even number")->check(CLI::Range(2, 1024));
  app.add_flag("--compile", compile, "Run the training step as a plan of fused kernels");
  examples::parse_flags(app, argc, argv);

  sg::manual_seed(seed);
  const examples::UNet model(width, 3);
  sg::Adam optimizer(model.parameters(), {.learning_rate = 0.01});
  optimizer.set_schedule(sg::cosine_schedule(steps));
  const sg::Tensor class_weights = sg::tensor({0.3F, 1.F, 1.F});  // most pixels are background
  const auto eager_step = [&](const sg::Tensor& images, const sg::Tensor& labels) {
    sg::Tensor loss = sg::cross_entropy(model(images), labels, {.weight = class_weights});
    optimizer.clear_grad();
    loss.backward();
    optimizer.step();
    return loss;
  };
  const auto train = sg::compile(eager_step, {.enabled = compile});
  sg::Progress progress(steps);
  for (int64_t step = 0; step < steps; ++step) {
    const auto [images, labels] = draw_pictures(batch);
    progress.advance({{"loss", train(images, labels).item<double>()}});
  }

  const sg::NoGrad no_grad;
  const auto [images, labels] = draw_pictures(100);
  const sg::Tensor found = sg::argmax(model(images), 1);
  std::printf("overlap on new pictures: discs %.2f, squares %.2f\n", overlap(found, labels, 1),
              overlap(found, labels, 2));
} catch (const std::exception& error) {
  std::cerr << "unet: " << error.what() << '\n';
  return examples::bad_input;
}
