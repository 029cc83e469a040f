#pragma once

// The tensors that a call is drawn from.

#include <subgrad/check/fuzz/program.hpp>

namespace subgrad::detail {

/// A step that is being drawn around the value `x`.
struct Draft {
  Draw& draw;
  const Tensor& x;
  /// Earlier values, which may serve as further inputs.
  const Tensors& earlier;
  const ProgramOptions& options;
  Tensors inputs = {x};
  Attrs attrs = {};

  /// In a hard program it is often the longest.
  int64_t axis() const;
  int64_t size(int64_t axis) const { return x.size(axis); }
  /// New values, mostly in the dtype of `x`.
  Tensor fresh(const Shape& shape) const;
  /// Those, or an input left out.
  Tensor maybe(const Shape& shape) const { return draw.coin() ? fresh(shape) : Tensor(); }
  /// An earlier or a new value that broadcasts with `x`.
  Tensor partner() const;
  /// Indices into an axis of `size`.
  Tensor indices(const Shape& shape, int64_t size) const;
};

/// The kinds that are in real data come more often.
Hard draw_hard_kind(Draw& draw);

/// New values of any fill and placement.
Tensor draw_values(Draw& draw, const Shape& shape, DType dtype, const ProgramOptions& options);

/// A shape that `shape` broadcasts with, where each may stretch the other.
Shape broadcasting_with(Draw& draw, Shape shape);

}  // namespace subgrad::detail
