// Trains a maxout network (Goodfellow et al., 2013) on Fashion-MNIST. Each hidden unit is the largest of a few linear
// pieces, so reduce_max is the only non-linearity.

#include <subgrad/subgrad.hpp>

#include <cstdio>
#include <string>

#include "fashion_mnist.hpp"
#include "flags.hpp"

namespace sg = subgrad;

namespace {

constexpr int64_t classes = 10;

struct Settings {
  std::string data = DEFAULT_DATA;
  std::string device = "cpu";
  uint64_t seed = 0;
  int epochs = 6;
  int batch = 128;
  int units = 128;
  int pieces = 4;
  double rate = 0.05;
  int limit = 60000;
  bool compile = false;
};

struct Maxout : sg::Module {
  Maxout(int64_t pixels, int64_t units, int64_t pieces)
      : hidden(pixels, pieces * units), output(units, classes), pieces(pieces) {}

  sg::Tensor operator()(const sg::Tensor& images) const {
    const int64_t count = images.size(0);
    const sg::Tensor lines = sg::reshape(hidden(sg::reshape(images, {count, -1})), {count, pieces, -1});
    return output(sg::reduce_max(lines, 1));
  }

  void name_parts(sg::Parts& parts) override {
    parts.module("hidden", hidden);
    parts.module("output", output);
  }

  sg::Linear hidden, output;
  int64_t pieces;
};

void train(const Maxout& model, const examples::Images& images, const Settings& settings, sg::Device device) {
  sg::DataLoader loader({images.pixels, images.labels},
                        {.batch_size = settings.batch, .shuffle = true, .seed = settings.seed, .device = device});
  sg::SGD optimizer(model.parameters(), {.learning_rate = settings.rate, .momentum = 0.9});
  // The rate falls in a straight line to zero, which steadies the final accuracy.
  optimizer.set_schedule(sg::linear_schedule(settings.epochs * loader.steps_per_epoch(), 1, 0));
  const auto eager_step = [&](const sg::Tensor& pixels, const sg::Tensor& labels) {
    sg::Tensor loss = sg::cross_entropy(model(examples::scaled(pixels)), labels);
    optimizer.clear_grad();
    loss.backward();
    optimizer.step();
    return loss;
  };
  const auto step = sg::compile(eager_step, {.enabled = settings.compile});

  for (int epoch = 1; epoch <= settings.epochs; ++epoch) {
    sg::Progress progress(loader.steps_per_epoch(), {.label = "epoch " + std::to_string(epoch)});
    for (const sg::Batch& batch : loader) progress.advance({{"loss", step(batch[0], batch[1])}});
  }
}

/// A hash of every bit of the weights, to compare two runs by.
size_t fingerprint(const Maxout& model) {
  std::string bytes;
  for (const sg::Tensor& parameter : model.parameters()) {
    const std::vector<float> values = parameter.to_vector<float>();
    bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  }
  return std::hash<std::string>()(bytes);
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  const CLI::Range positive(1, 1000000000);
  CLI::App app("Trains a maxout network on Fashion-MNIST");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", settings.data, "Folder with the four IDX files, gzipped or not");
  app.add_option("--device", settings.device, "Where to train: cpu, cuda, opencl, or one with a number, as in cuda:1");
  app.add_option("--seed", settings.seed, "Seed of the first weights and of the shuffling");
  app.add_option("--epochs", settings.epochs, "Passes over the training images")->check(positive);
  app.add_option("--batch", settings.batch, "Images in a step")->check(positive);
  app.add_option("--units", settings.units, "Hidden units")->check(positive);
  app.add_option("--pieces", settings.pieces, "Linear pieces in a unit")->check(positive);
  app.add_option("--rate", settings.rate, "Learning rate of the first step");
  app.add_option("--limit", settings.limit, "Train on this many images at most")->check(positive);
  app.add_flag("--compile", settings.compile, "Run the training step as a plan of fused kernels");
  examples::parse_flags(app, argc, argv);

  const sg::Device device(settings.device);
  const examples::Images training = examples::read_images(settings.data + "/train", settings.limit);
  const examples::Images test = examples::read_images(settings.data + "/t10k");
  std::printf("maxout: %d units of %d pieces, on %s (%s)\n", settings.units, settings.pieces, device.name().c_str(),
              device.description().c_str());

  sg::manual_seed(settings.seed);
  const Maxout model = sg::to(Maxout(training.pixels[0].numel(), settings.units, settings.pieces), device);
  train(model, training, settings, device);
  std::printf("weights fingerprint: %016zx\n", fingerprint(model));
  std::printf("test accuracy: %.2f%%\n", 100 * examples::accuracy(model, test, device));
} catch (const std::exception& error) {
  std::cerr << "maxout: " << error.what() << '\n';
  return examples::bad_input;
}
