#pragma once

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// Some elements of a tensor: a view in which no element repeats, or what a lookup reads from such a view. A gradient
/// that is zero outside a region travels as the region and its values, so a small read has a small gradient.
struct Region {
  Layout layout;
  int64_t offset = 0;
  /// For a lookup: int64 positions along `axis`. They have the rank of `layout`, and broadcast along its other axes.
  Tensor index = {};
  size_t axis = 0;
};

/// Gives the region that an op read, if its input were laid out in this way.
using RegionOf = FunctionRef<Region(const Layout& input)>;

}  // namespace subgrad::detail
