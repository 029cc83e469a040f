#pragma once

#include <subgrad/train/modules/module.hpp>

namespace subgrad {

struct LayerNormOptions {
  double eps = 1e-5;
  /// Without it there is neither a weight nor a bias.
  bool affine = true;
  bool bias = true;
};

/// Normalises over the last axis, or over the last few, which must have the sizes given.
class LayerNorm : public Module {
 public:
  explicit LayerNorm(int64_t width, const LayerNormOptions& options = {}) : LayerNorm(Shape{width}, options) {}
  explicit LayerNorm(const Shape& sizes, const LayerNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor weight;
  Tensor bias;

 protected:
  void name_parts(Parts& parts) override;
  std::string settings() const override;

 private:
  Shape sizes_;
  double eps_;
};

struct RMSNormOptions {
  /// By default the machine epsilon of float64 for such an input, and of float32 for any other.
  std::optional<double> eps = std::nullopt;
  bool affine = true;
};

/// Divides by the root mean square over the last axis, or over the last few, which must have the sizes given.
class RMSNorm : public Module {
 public:
  explicit RMSNorm(int64_t width, const RMSNormOptions& options = {}) : RMSNorm(Shape{width}, options) {}
  explicit RMSNorm(const Shape& sizes, const RMSNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor weight;

 protected:
  void name_parts(Parts& parts) override;
  std::string settings() const override;

 private:
  Shape sizes_;
  std::optional<double> eps_;
};

struct BatchNormLayerOptions {
  double eps = 1e-5;
  /// The share of a new batch in the running statistics. With `std::nullopt` all batches so far count alike.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  /// Without it there are no buffers, and eval mode too uses the statistics of the batch.
  bool track_running_stats = true;
};

/// Normalises each channel of [batch, channels, ...], so it stands for PyTorch's 1d, 2d and 3d forms. In training it
/// uses the statistics of the batch, and updates the running ones in place; in eval mode it uses the running ones.
class BatchNorm : public Module {
 public:
  explicit BatchNorm(int64_t channels, const BatchNormLayerOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  Tensor num_batches_tracked;  // an int64 scalar

 protected:
  void name_parts(Parts& parts) override;
  std::string settings() const override;

 private:
  void track(const Tensor& mean, const Tensor& var, int64_t count) const;

  int64_t channels_;
  double eps_;
  std::optional<double> momentum_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  /// Without it there is neither a weight nor a bias.
  bool affine = true;
};

/// `group_norm` of [batch, channels, ...].
class GroupNorm : public Module {
 public:
  GroupNorm(int64_t groups, int64_t channels, const GroupNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor weight;
  Tensor bias;

 protected:
  void name_parts(Parts& parts) override;
  std::string settings() const override;

 private:
  int64_t groups_;
  int64_t channels_;
  double eps_;
};

struct InstanceNormOptions {
  double eps = 1e-5;
  /// The share of a new batch in the running statistics.
  double momentum = 0.1;
  bool affine = false;
  /// Keeps running means of the examples' statistics, which eval mode then uses.
  bool track_running_stats = false;
};

/// `instance_norm` of [batch, channels, ...], so it stands for PyTorch's 1d, 2d and 3d forms.
class InstanceNorm : public Module {
 public:
  explicit InstanceNorm(int64_t channels, const InstanceNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  Tensor num_batches_tracked;  // stays 0, as in PyTorch's files

 protected:
  void name_parts(Parts& parts) override;
  std::string settings() const override;

 private:
  void track(const Tensor& x) const;

  int64_t channels_;
  double eps_;
  double momentum_;
};

}  // namespace subgrad
