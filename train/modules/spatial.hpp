#pragma once

// Layers that slide a window: convolutions and pools.

#include <subgrad/ops/nn/conv.hpp>
#include <subgrad/ops/nn/conv_transpose.hpp>
#include <subgrad/ops/nn/general_pool.hpp>
#include <subgrad/train/modules/module.hpp>

namespace subgrad {

/// Those of `ConvOptions`, and whether there is a bias.
struct ConvLayerOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  bool same_padding = false;
  PadMode padding_mode = PadMode::zeros;
};

/// Those of `ConvTransposeOptions`, and whether there is a bias.
struct ConvTransposeLayerOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis output_padding = 0;
  PerAxis dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

namespace detail {

class ConvLayer : public Module {
 public:
  Tensor weight;  // [filters, channels / groups, kernel...]
  Tensor bias;    // [filters], or undefined

 protected:
  ConvLayer(size_t axes, int64_t channels, int64_t filters, const PerAxis& kernel, const ConvLayerOptions& options);
  void name_parts(Parts& parts) override;
  std::string settings() const override;

  ConvOptions options_;
};

class ConvTransposeLayer : public Module {
 public:
  Tensor weight;  // [channels, filters / groups, kernel...]
  Tensor bias;    // [filters], or undefined

 protected:
  ConvTransposeLayer(size_t axes, int64_t channels, int64_t filters, const PerAxis& kernel,
                     const ConvTransposeLayerOptions& options);
  void name_parts(Parts& parts) override;
  std::string settings() const override;

  ConvTransposeOptions options_;
};

std::string pool_settings(const PerAxis& kernel, const MaxPoolOptions& options);
std::string pool_settings(const PerAxis& kernel, const AvgPoolOptions& options);

template <class Options>
class PoolLayer : public Module {
 protected:
  PoolLayer(PerAxis kernel, Options options) : kernel_(std::move(kernel)), options_(std::move(options)) {}
  void name_parts(Parts& /*parts*/) override {}
  std::string settings() const override { return pool_settings(kernel_, options_); }

  PerAxis kernel_;
  Options options_;
};

void put_channels_last(Module& module);

}  // namespace detail

/// `conv1d` of [batch, channels, length], with the members `weight` and `bias`.
class Conv1d : public detail::ConvLayer {
 public:
  Conv1d(int64_t channels, int64_t filters, const PerAxis& kernel, const ConvLayerOptions& options = {})
      : ConvLayer(1, channels, filters, kernel, options) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return conv1d(x, weight, bias, options_); });
  }
};

/// `conv2d` of [batch, channels, height, width], with the members `weight` and `bias`.
class Conv2d : public detail::ConvLayer {
 public:
  Conv2d(int64_t channels, int64_t filters, const PerAxis& kernel, const ConvLayerOptions& options = {})
      : ConvLayer(2, channels, filters, kernel, options) {}
  Tensor operator()(const Tensor& x) const;

 protected:
  std::string settings() const override;

 private:
  friend void detail::put_channels_last(Module& module);

  bool channels_last_ = false;
};

/// `conv3d` of [batch, channels, depth, height, width], with the members `weight` and `bias`.
class Conv3d : public detail::ConvLayer {
 public:
  Conv3d(int64_t channels, int64_t filters, const PerAxis& kernel, const ConvLayerOptions& options = {})
      : ConvLayer(3, channels, filters, kernel, options) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return conv3d(x, weight, bias, options_); });
  }
};

/// `conv_transpose1d`, with the members `weight` and `bias`.
class ConvTranspose1d : public detail::ConvTransposeLayer {
 public:
  ConvTranspose1d(int64_t channels, int64_t filters, const PerAxis& kernel,
                  const ConvTransposeLayerOptions& options = {})
      : ConvTransposeLayer(1, channels, filters, kernel, options) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return conv_transpose1d(x, weight, bias, options_); });
  }
};

/// `conv_transpose2d`, with the members `weight` and `bias`.
class ConvTranspose2d : public detail::ConvTransposeLayer {
 public:
  ConvTranspose2d(int64_t channels, int64_t filters, const PerAxis& kernel,
                  const ConvTransposeLayerOptions& options = {})
      : ConvTransposeLayer(2, channels, filters, kernel, options) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return conv_transpose2d(x, weight, bias, options_); });
  }
};

/// `conv_transpose3d`, with the members `weight` and `bias`.
class ConvTranspose3d : public detail::ConvTransposeLayer {
 public:
  ConvTranspose3d(int64_t channels, int64_t filters, const PerAxis& kernel,
                  const ConvTransposeLayerOptions& options = {})
      : ConvTransposeLayer(3, channels, filters, kernel, options) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return conv_transpose3d(x, weight, bias, options_); });
  }
};

/// A copy, with the same tensors, in which each `Conv2d` gives its input the layout of `channels_last`. Its images then
/// stay so from layer to layer. The weights and their files are as before.
template <detail::ModuleType M>
[[nodiscard]] M channels_last(const M& module) {
  M copy(module);
  detail::put_channels_last(copy);
  return copy;
}

class MaxPool1d : public detail::PoolLayer<MaxPoolOptions> {
 public:
  explicit MaxPool1d(PerAxis kernel, MaxPoolOptions options = {}) : PoolLayer(std::move(kernel), std::move(options)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return max_pool1d(x, kernel_, options_); });
  }
};

class MaxPool2d : public detail::PoolLayer<MaxPoolOptions> {
 public:
  explicit MaxPool2d(PerAxis kernel, MaxPoolOptions options = {}) : PoolLayer(std::move(kernel), std::move(options)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return max_pool2d(x, kernel_, options_); });
  }
};

class MaxPool3d : public detail::PoolLayer<MaxPoolOptions> {
 public:
  explicit MaxPool3d(PerAxis kernel, MaxPoolOptions options = {}) : PoolLayer(std::move(kernel), std::move(options)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return max_pool3d(x, kernel_, options_); });
  }
};

class AvgPool1d : public detail::PoolLayer<AvgPoolOptions> {
 public:
  explicit AvgPool1d(PerAxis kernel, AvgPoolOptions options = {}) : PoolLayer(std::move(kernel), std::move(options)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return avg_pool1d(x, kernel_, options_); });
  }
};

class AvgPool2d : public detail::PoolLayer<AvgPoolOptions> {
 public:
  explicit AvgPool2d(PerAxis kernel, AvgPoolOptions options = {}) : PoolLayer(std::move(kernel), std::move(options)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return avg_pool2d(x, kernel_, options_); });
  }
};

class AvgPool3d : public detail::PoolLayer<AvgPoolOptions> {
 public:
  explicit AvgPool3d(PerAxis kernel, AvgPoolOptions options = {}) : PoolLayer(std::move(kernel), std::move(options)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return avg_pool3d(x, kernel_, options_); });
  }
};

/// Merges every axis after the first into one.
class Flatten : public Module {
 public:
  Tensor operator()(const Tensor& x) const;

 protected:
  void name_parts(Parts& /*parts*/) override {}
};

}  // namespace subgrad
