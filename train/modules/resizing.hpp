#pragma once

// Layers that change the resolution of their input, and have no parameters.

#include <subgrad/ops/nn/general_pool.hpp>
#include <subgrad/ops/nn/interpolate.hpp>
#include <subgrad/train/modules/module.hpp>

namespace subgrad {

/// `interpolate` as a layer.
class Upsample : public Module {
 public:
  explicit Upsample(InterpolateOptions options) : options_(std::move(options)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return interpolate(x, options_); });
  }

 protected:
  void name_parts(Parts& /*parts*/) override {}
  std::string settings() const override;

 private:
  InterpolateOptions options_;
};

namespace detail {

/// A layer whose one setting is a size or a factor.
class SizedLayer : public Module {
 protected:
  explicit SizedLayer(PerAxis size) : size_(std::move(size)) {}
  void name_parts(Parts& /*parts*/) override {}
  std::string settings() const override;

  PerAxis size_;
};

}  // namespace detail

class PixelShuffle : public detail::SizedLayer {
 public:
  explicit PixelShuffle(int64_t factor) : SizedLayer(factor) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return pixel_shuffle(x, size_.list()[0]); });
  }
};

class PixelUnshuffle : public detail::SizedLayer {
 public:
  explicit PixelUnshuffle(int64_t factor) : SizedLayer(factor) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return pixel_unshuffle(x, size_.list()[0]); });
  }
};

class AdaptiveAvgPool1d : public detail::SizedLayer {
 public:
  explicit AdaptiveAvgPool1d(PerAxis size) : SizedLayer(std::move(size)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return adaptive_avg_pool1d(x, size_); });
  }
};

class AdaptiveAvgPool2d : public detail::SizedLayer {
 public:
  explicit AdaptiveAvgPool2d(PerAxis size) : SizedLayer(std::move(size)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return adaptive_avg_pool2d(x, size_); });
  }
};

class AdaptiveAvgPool3d : public detail::SizedLayer {
 public:
  explicit AdaptiveAvgPool3d(PerAxis size) : SizedLayer(std::move(size)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return adaptive_avg_pool3d(x, size_); });
  }
};

class AdaptiveMaxPool1d : public detail::SizedLayer {
 public:
  explicit AdaptiveMaxPool1d(PerAxis size) : SizedLayer(std::move(size)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return adaptive_max_pool1d(x, size_); });
  }
};

class AdaptiveMaxPool2d : public detail::SizedLayer {
 public:
  explicit AdaptiveMaxPool2d(PerAxis size) : SizedLayer(std::move(size)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return adaptive_max_pool2d(x, size_); });
  }
};

class AdaptiveMaxPool3d : public detail::SizedLayer {
 public:
  explicit AdaptiveMaxPool3d(PerAxis size) : SizedLayer(std::move(size)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, [&](const Tensor& x) { return adaptive_max_pool3d(x, size_); });
  }
};

}  // namespace subgrad
