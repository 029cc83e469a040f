#pragma once

// How to draw a call of each op.

#include "programs/program.hpp"

namespace subgrad::test {

/// How far an op's values may be from the exact ones.
enum class Rounding : uint8_t {
  none,       ///< it moves or selects elements
  pointwise,  ///< a few steps of the dtype at each element
  blended,    ///< terms may cancel, so the error goes with their size
};

/// A step that is being drawn around the value `x`.
struct Draft {
  Draw& draw;
  const Tensor& x;
  /// Earlier values, which may serve as further inputs.
  const Tensors& earlier;
  Tensors inputs = {x};
  Attrs attrs = {};

  int64_t axis() const { return draw.between(-x.rank(), x.rank() - 1); }
  int64_t size(int64_t axis) const { return x.size(axis); }
  /// New values, mostly in the dtype of `x`.
  Tensor fresh(const Shape& shape) const;
  /// Those, or an input left out.
  Tensor maybe(const Shape& shape) const { return draw.coin() ? fresh(shape) : Tensor(); }
  /// An earlier or a new value that broadcasts to the shape of `x`.
  Tensor partner() const;
  /// Indices into an axis of `size`.
  Tensor indices(const Shape& shape, int64_t size) const;
};

struct Recipe {
  std::vector<std::string_view> ops;
  Rounding rounding;
  int64_t least_rank = 0;
  /// Adds the other inputs, and the attributes that are not flags, choices or axes.
  void (*complete)(Draft&) = nullptr;
  int64_t most_rank = 5;
};

/// Null for a random op. No op needs an entry: one of a single input and no attributes counts as pointwise, and any
/// other is called on the samples of its row.
const Recipe* find_recipe(std::string_view op);

/// New values of any fill and placement.
Tensor draw_values(Draw& draw, const Shape& shape, DType dtype);

/// Draws the inputs after the first, and the attributes, of a call of `row`.
void draw_call(const detail::OpRow& row, Draft& draft);

}  // namespace subgrad::test
