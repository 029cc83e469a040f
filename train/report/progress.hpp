#pragma once

#include <subgrad/core/tensor.hpp>

#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

namespace subgrad {

/// A named number that a training step reports, such as its loss.
struct Metric {
  std::string_view name;
  double value;
};

/// The same as a tensor of one element, which may be on a device.
struct TensorMetric {
  std::string_view name;
  Tensor value;
};

struct ProgressOptions {
  /// Starts each line: "epoch 2/5", say.
  std::string label = {};
  std::FILE* out = stdout;
  /// The time between lines when `out` is not a terminal.
  double seconds_between_lines = 10;
};

/// Shows how far a loop has come, its metrics, its rate and the time left: as a bar that redraws itself on a terminal,
/// and as plain lines anywhere else. The last step, or the destructor if that comes first, writes a closing line.
class Progress {
 public:
  explicit Progress(int64_t steps, const ProgressOptions& options = {});
  Progress(Progress&&) noexcept;
  Progress& operator=(Progress&&) noexcept;
  ~Progress();

  /// Counts one step: `advance({{"loss", 0.4}})`. Each metric is shown as its mean over the steps that reported it.
  /// A step past the last is a `ValueError`.
  void advance(std::initializer_list<Metric> metrics = {});
  /// The same for tensors: `advance({{"loss", loss}})`. Their device is waited for only when a line is written.
  template <class = void>  // so that `advance({})` means the other
  void advance(std::initializer_list<TensorMetric> metrics) {
    advance_by(metrics);
  }

 private:
  class Display;

  void advance_by(std::initializer_list<TensorMetric> metrics);

  std::unique_ptr<Display> display_;
};

}  // namespace subgrad
