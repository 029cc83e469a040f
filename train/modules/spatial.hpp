#pragma once

// Layers that slide a window: convolutions and pools.

#include <subgrad/ops/nn/conv.hpp>
#include <subgrad/ops/nn/pool.hpp>
#include <subgrad/train/modules/module.hpp>

namespace subgrad {

/// Those of `ConvOptions`, and whether there is a bias.
struct ConvLayerOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;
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

void put_channels_last(Module& module);

}  // namespace detail

/// `conv1d` of [batch, channels, length], with the members `weight` and `bias`.
class Conv1d : public detail::ConvLayer {
 public:
  Conv1d(int64_t channels, int64_t filters, const PerAxis& kernel, const ConvLayerOptions& options = {})
      : ConvLayer(1, channels, filters, kernel, options) {}
  Tensor operator()(const Tensor& x) const { return conv1d(x, weight, bias, options_); }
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

/// A copy, with the same tensors, in which each `Conv2d` gives its input the layout of `channels_last`. Its images then
/// stay so from layer to layer. The weights and their files are as before.
template <detail::ModuleType M>
[[nodiscard]] M channels_last(const M& module) {
  M copy(module);
  detail::put_channels_last(copy);
  return copy;
}

class MaxPool2d : public Module {
 public:
  explicit MaxPool2d(PerAxis kernel, MaxPoolOptions options = {})
      : kernel_(std::move(kernel)), options_(std::move(options)) {}
  Tensor operator()(const Tensor& x) const { return max_pool2d(x, kernel_, options_); }

 protected:
  void name_parts(Parts& /*parts*/) override {}
  std::string settings() const override;

 private:
  PerAxis kernel_;
  MaxPoolOptions options_;
};

class AvgPool2d : public Module {
 public:
  explicit AvgPool2d(PerAxis kernel, AvgPoolOptions options = {})
      : kernel_(std::move(kernel)), options_(std::move(options)) {}
  Tensor operator()(const Tensor& x) const { return avg_pool2d(x, kernel_, options_); }

 protected:
  void name_parts(Parts& /*parts*/) override {}
  std::string settings() const override;

 private:
  PerAxis kernel_;
  AvgPoolOptions options_;
};

/// Merges every axis after the first into one.
class Flatten : public Module {
 public:
  Tensor operator()(const Tensor& x) const;

 protected:
  void name_parts(Parts& /*parts*/) override {}
};

}  // namespace subgrad
