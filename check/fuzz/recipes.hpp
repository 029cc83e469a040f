#pragma once

// How to draw a call of each op.

#include <subgrad/check/fuzz/draw.hpp>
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

struct Recipe {
  std::vector<std::string_view> ops;
  int64_t least_rank = 0;
  /// Adds the other inputs, and the attributes that are not flags, choices or axes.
  void (*complete)(Draft&) = nullptr;
  int64_t most_rank = 5;
};

/// No op needs an entry. One of a single input and no attributes takes any tensor, and any other is then called on the
/// samples of its row.
const Recipe& recipe_of(const OpRow& row);

/// The kinds that are in real data come more often.
Hard draw_hard_kind(Draw& draw);

/// New values of any fill and placement.
Tensor draw_values(Draw& draw, const Shape& shape, DType dtype, const ProgramOptions& options);

/// Draws the inputs after the first, and the attributes, of a call of `row`.
void draw_call(const OpRow& row, Draft& draft);

}  // namespace subgrad::detail
