#pragma once

// The text that `Progress` shows, apart from any clock or terminal.

#include <cstdint>
#include <string>
#include <vector>

namespace subgrad::detail {

struct MetricTotal {
  std::string name;
  double sum = 0;
  int64_t count = 0;
};

struct ProgressState {
  std::string label;
  int64_t steps = 0;
  int64_t done = 0;
  double seconds = 0;
  std::vector<MetricTotal> metrics = {};
};

/// "epoch 1   50/200  loss 0.6931  25.0 steps/s  0:06 left"
std::string plain_line(const ProgressState& state);
/// The same with a bar after the label, in at most `columns` characters.
std::string bar_line(const ProgressState& state, int columns);

}  // namespace subgrad::detail
