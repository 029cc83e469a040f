#pragma once

#include <subgrad/core/base/lifetime.hpp>
#include <subgrad/io/named_tensors.hpp>

#include <optional>

namespace subgrad {

struct WeightAverageOptions {
  /// The share of the average that each update keeps. Without it, every update weighs the same.
  std::optional<double> decay = std::nullopt;
};

/// A running average of a model's tensors, as PyTorch's `AveragedModel`. The first update replaces it. That of a half
/// type is float32, and integers are copied. `Checkpoint::add` takes it as it does a model.
class WeightAverage {
 public:
  /// It keeps handles to `tensors`, such as `model.state()`, and starts as a copy of them.
  explicit WeightAverage(const NamedTensors& tensors, const WeightAverageOptions& options = {});

  /// Takes in the present values. Call it after each step, or after each epoch.
  void update();
  int64_t updates() const { return updates_.item<int64_t>(); }
  /// The averages under the names of their tensors, for `load` or `write_safetensors`. Later updates change them.
  const NamedTensors& weights() const { return averages_; }
  NamedTensors state() const;

 private:
  NamedTensors sources_;
  NamedTensors averages_;
  /// The names of the sources, with tied ones once.
  std::vector<std::string> distinct_;
  Tensor updates_;
  std::optional<double> decay_;
  detail::Lifetime lifetime_;
};

}  // namespace subgrad
