// Trains a maxout network (Goodfellow et al., 2013) on Fashion-MNIST. Each hidden unit is the largest of a few linear
// pieces, so reduce_max is the only non-linearity.

#include <subgrad/subgrad.hpp>

#include <CLI/CLI.hpp>

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <string>

namespace sg = subgrad;

namespace {

constexpr int64_t classes = 10;

struct Settings {
  std::string data = DEFAULT_DATA;
  uint64_t seed = 0;
  int epochs = 6;
  int batch = 128;
  int units = 128;
  int pieces = 4;
  double rate = 0.05;
  int limit = 60000;
};

struct Examples {
  sg::Tensor images;  // [count, pixels], uint8
  sg::Tensor labels;  // [count]
};

Examples load(const std::string& stem) {
  const auto read = [](const std::string& path) {
    return sg::read_idx(std::filesystem::exists(path) ? path : path + ".gz");
  };
  const sg::Tensor images = read(stem + "-images-idx3-ubyte");
  const sg::Tensor labels = read(stem + "-labels-idx1-ubyte");
  if (labels.shape() != sg::Shape{images.size(0)}) throw sg::ShapeError(stem + ": each image needs one label");
  return {sg::reshape(images, {images.size(0), -1}), sg::cast(labels, sg::DType::int64)};
}

struct Maxout {
  Maxout(int64_t pixels, int64_t units, int64_t pieces)
      : w1(sg::variable(sg::randn({pixels, pieces * units}) / std::sqrt(pixels))),
        b1(sg::variable(sg::zeros({pieces, units}))),
        w2(sg::variable(sg::randn({units, classes}) / std::sqrt(units))),
        b2(sg::variable(sg::zeros({classes}))) {}

  sg::Tensor operator()(const sg::Tensor& images) const {
    const sg::Tensor x = images / 255.0 - 0.3;  // roughly centred
    const sg::Tensor pieces = sg::reshape(sg::matmul(x, w1), {-1, b1.size(0), b1.size(1)}) + b1;
    return sg::matmul(sg::reduce_max(pieces, 1), w2) + b2;
  }

  std::vector<sg::Tensor> parameters() const { return {w1, b1, w2, b2}; }

  sg::Tensor w1, b1, w2, b2;
};

void train(const Maxout& model, const Examples& examples, const Settings& settings) {
  sg::SGD optimizer(model.parameters(), {.learning_rate = settings.rate, .momentum = 0.9});
  const int64_t count = std::min<int64_t>(examples.labels.size(0), settings.limit);
  const int64_t steps = (count + settings.batch - 1) / settings.batch;

  for (int epoch = 0; epoch < settings.epochs; ++epoch) {
    sg::Progress progress(steps, {.label = "epoch " + std::to_string(epoch + 1)});
    const sg::Tensor order = sg::randperm(count);
    for (int64_t step = 0; step < steps; ++step) {
      const sg::Tensor rows = sg::slice(order, 0, step * settings.batch, (step + 1) * settings.batch);
      const sg::Tensor loss =
          sg::cross_entropy(model(sg::take(examples.images, rows, 0)), sg::take(examples.labels, rows, 0));
      optimizer.clear_grad();
      loss.backward();

      // The rate falls in a straight line to zero, which steadies the final accuracy.
      optimizer.set_learning_rate(settings.rate * (1 - (epoch + static_cast<double>(step) / steps) / settings.epochs));
      optimizer.step();
      progress.advance({{"loss", loss.item<double>()}});
    }
  }
}

double accuracy(const Maxout& model, const Examples& examples) {
  const sg::NoGrad no_grad;
  return sg::mean(sg::argmax(model(examples.images), 1) == examples.labels).item<double>();
}

/// A hash of every bit of the weights, to compare two runs by.
size_t fingerprint(const Maxout& model) {
  std::string bytes;
  for (const sg::Tensor& parameter : model.parameters()) {
    bytes.append(reinterpret_cast<const char*>(parameter.data<float>()), parameter.numel() * sizeof(float));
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
  app.add_option("--seed", settings.seed, "Seed of the first weights and of the shuffling");
  app.add_option("--epochs", settings.epochs, "Passes over the training images")->check(positive);
  app.add_option("--batch", settings.batch, "Images in a step")->check(positive);
  app.add_option("--units", settings.units, "Hidden units")->check(positive);
  app.add_option("--pieces", settings.pieces, "Linear pieces in a unit")->check(positive);
  app.add_option("--rate", settings.rate, "Learning rate of the first step");
  app.add_option("--limit", settings.limit, "Train on this many images at most")->check(positive);
  CLI11_PARSE(app, argc, argv);

  const Examples training = load(settings.data + "/train");
  const Examples test = load(settings.data + "/t10k");
  std::printf("maxout: %d units of %d pieces, %s, threads: %d\n", settings.units, settings.pieces,
              sg::name_of(sg::active_isa()), sg::num_threads());

  sg::manual_seed(settings.seed);
  const Maxout model(training.images.size(1), settings.units, settings.pieces);
  train(model, training, settings);
  std::printf("weights fingerprint: %016zx\n", fingerprint(model));
  std::printf("test accuracy: %.2f%%\n", 100 * accuracy(model, test));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "maxout: %s\n", error.what());
  return 1;
}
