#pragma once

// The data of the maxout and CNN examples.

#include <subgrad/subgrad.hpp>

#include <fstream>
#include <string>

namespace examples {

namespace sg = subgrad;

struct Images {
  sg::Tensor pixels;  // [count, 1, height, width], uint8
  sg::Tensor labels;  // [count]
};

/// Reads the first `limit` images of a part of Fashion-MNIST or MNIST: `stem` ends in "train" or "t10k".
inline Images read_images(const std::string& stem, std::optional<int64_t> limit = std::nullopt) {
  const auto read = [](const std::string& path) { return sg::read_idx(std::ifstream(path) ? path : path + ".gz"); };
  const sg::Tensor pixels = read(stem + "-images-idx3-ubyte");
  const sg::Tensor labels = read(stem + "-labels-idx1-ubyte");
  if (labels.shape() != sg::Shape{pixels.size(0)}) throw sg::ShapeError(stem + ": each image needs one label");
  const sg::Slice first{.stop = limit};
  return {pixels(first, sg::new_axis), sg::cast(labels[first], sg::DType::int64)};
}

/// Pixels as floats, roughly centred.
inline sg::Tensor scaled(const sg::Tensor& pixels) { return pixels / 255.0 - 0.3; }

/// The share of the images that a model labels rightly. Its copy shares the weights, but has a mode of its own.
template <class Model>
double accuracy(Model model, const Images& images, sg::Device device = {}) {
  model.eval();
  const sg::NoGrad no_grad;
  sg::DataLoader loader({images.pixels, images.labels}, {.batch_size = 100, .device = device});
  double right = 0;
  for (const sg::Batch& batch : loader) {
    const sg::Tensor guesses = sg::argmax(model(scaled(batch[0])), 1);
    right += sg::sum(guesses == batch[1]).item<double>();
  }
  return right / static_cast<double>(loader.examples());
}

}  // namespace examples
