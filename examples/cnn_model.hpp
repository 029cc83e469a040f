#pragma once

#include <subgrad/subgrad.hpp>

namespace examples {

namespace sg = subgrad;

/// Two convolutions and two dense layers, from images [batch, 1, 28, 28] to logits [batch, 10].
struct Cnn : sg::Module {
  sg::Tensor operator()(const sg::Tensor& images) const { return classifier(features(images)); }

  void name_parts(sg::Parts& parts) override {
    parts.module("features", features);
    parts.module("classifier", classifier);
  }

  // A batch norm would cancel the bias of the convolution before it.
  sg::Sequential features{
      sg::Conv2d(1, 16, 3, {.padding = 1, .bias = false}),  sg::BatchNorm(16), sg::MaxPool2d(2), sg::relu,
      sg::Conv2d(16, 32, 3, {.padding = 1, .bias = false}), sg::BatchNorm(32), sg::MaxPool2d(2), sg::relu};
  sg::Sequential classifier{sg::Flatten(), sg::Linear(32 * 7 * 7, 128), sg::relu, sg::Dropout(0.25),
                            sg::Linear(128, 10)};
};

}  // namespace examples
