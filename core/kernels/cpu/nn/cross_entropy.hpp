#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>

namespace subgrad::detail::kernels::cpu {

/// Examples with the classes along the last axis. All arrays are contiguous, and all but the labels have one dtype,
/// float32 or float64.
struct LabelledRows {
  Array logits;
  /// One int64 for each row. A row whose label is not a class has no loss and no gradient.
  Array labels;
  /// Three numbers for each row, which the forward pass leaves for the backward one.
  Array normalizers;
  double smoothing;
};

/// The loss of each row.
void cross_entropy(const Array& losses, const LabelledRows& rows);
/// The gradient of the logits, from that of the losses.
void cross_entropy_backward(const Array& out, const LabelledRows& rows, const Array& gradient);

/// What the loops see of it: the rows from `begin` to `end`.
struct LabelledRange {
  const LabelledRows& rows;
  int64_t classes;
  int64_t begin;
  int64_t end;
};

struct CrossEntropyLoops {
  void (*forward)(void* losses, const LabelledRange& range);
  void (*backward)(void* out, const LabelledRange& range, const void* gradient);
};
template <Isa>
CrossEntropyLoops cross_entropy_loops(DType compute);

}  // namespace subgrad::detail::kernels::cpu
