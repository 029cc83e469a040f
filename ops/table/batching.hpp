#pragma once

// The batching rules that rows name. `vmap` has already run the op on one example, so a rule need not validate its
// call.

#include <subgrad/ops/table/table.hpp>

namespace subgrad::detail {

/// One call of an op, for each of `size` examples.
struct BatchedCall {
  const OpRow& row;
  /// With the defaults of those that were not given.
  Attrs attrs;
  /// One that is mapped has the examples along a further first axis. Any other is the same for all of them.
  std::vector<Tensor> inputs;
  std::vector<bool> mapped;
  int64_t size;
  /// The results of one example, which give the shapes and dtypes.
  Inputs examples;

  /// The shape and the rank of one example of an input, and the highest such rank.
  Shape shape(size_t input) const;
  int64_t rank(size_t input) const { return inputs[input].rank() - (mapped[input] ? 1 : 0); }
  int64_t highest_rank() const;

  /// `shape` after the number of examples.
  Shape with_batch(const Shape& shape) const;
  /// An input with the examples along axis 0, repeated if it is not mapped, and with `rank` axes after that.
  Tensor batched(size_t input) const;
  Tensor batched(size_t input, int64_t rank) const;
  /// An input that broadcasts against a batch of examples of that rank. It is left alone unless it is mapped.
  Tensor aligned(size_t input, int64_t rank) const;

  /// The op itself on other inputs, with some attributes replaced.
  Outputs run(const std::vector<Tensor>& others, const Attrs& changed = {}) const;
  /// The one result, from a tensor that has its elements in order.
  Outputs fitted(const Tensor& y) const;
};

/// A view of `x` with the axis `from` at `to`, and the others in order. Neither is negative.
Tensor moved_axis(const Tensor& x, int64_t from, int64_t to);

namespace batch {

// For families.

/// The result depends on the shapes and dtypes of the inputs alone, so all examples share it.
Outputs constant(const BatchedCall& call);
/// The inputs broadcast. It declines a call that names an axis, or whose result has another shape.
Outputs elementwise(const BatchedCall& call);
/// The op works on the last axes of inputs that have the same leading ones.
Outputs leading(const BatchedCall& call);
/// The op works along its attributes `axis`, `axis0`, `axis1` and `axes`. It declines a call with several inputs.
Outputs along_axes(const BatchedCall& call);
/// Likewise for several inputs, which have one rank or broadcast.
Outputs along_shared_axes(const BatchedCall& call);
/// The elements keep their row-major order.
Outputs reshaping(const BatchedCall& call);
/// The op draws a tensor with the attribute `shape`.
Outputs drawing(const BatchedCall& call);

// For single ops.

Outputs permuting(const BatchedCall& call);
Outputs broadcasting(const BatchedCall& call);
Outputs tiling(const BatchedCall& call);
Outputs padding(const BatchedCall& call);
Outputs taking(const BatchedCall& call);
Outputs searching(const BatchedCall& call);

// For layers, in `layer_batching.cpp`.

Outputs matrix_product(const BatchedCall& call);
Outputs linear_layer(const BatchedCall& call);
Outputs convolution(const BatchedCall& call);
Outputs attending(const BatchedCall& call);
Outputs row_norm(const BatchedCall& call);
Outputs channel_norm(const BatchedCall& call);
/// A loss that compares two inputs element by element, under the attribute `reduction`.
Outputs paired_loss(const BatchedCall& call);
/// One that compares scores, whose classes lie along axis 1, with labels or probabilities.
Outputs class_loss(const BatchedCall& call);

}  // namespace batch
}  // namespace subgrad::detail
