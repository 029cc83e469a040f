#pragma once

#include <subgrad/core/launch.hpp>
#include <subgrad/core/tensor.hpp>

#include <optional>
#include <vector>

namespace subgrad::detail {

struct PartialCall;

/// `indices` as untracked int64, without filling out its broadcast axes. Another kind than integer is a `DTypeError`.
Tensor as_int64(const Tensor& indices, const char* what = "indices");

using Details = std::span<const int64_t>;

/// Refuses an element of `x`, which is int64 or float64, that is out of range: at once on the CPU, and on a device at
/// its next wait.
void check_range(const Tensor& x, const kernels::CheckRange& check);

/// `as_int64`, with that check against `axis` of `shape`.
Tensor checked_indices(const Tensor& indices, const Shape& shape, size_t axis);

void check_same_rank(const Tensor& x, const Tensor& other, const char* what);

inline Shape with_size(Shape shape, size_t axis, int64_t size) {
  shape[axis] = size;
  return shape;
}
/// `shape` with `sizes` in place of the `count` axes from `first` on, or of as many as there are.
Shape with_axes_replaced(const Shape& shape, size_t first, size_t count, const Shape& sizes);

/// The elements of `x` laid out along `axis` of a tensor of `rank` axes.
Tensor along_axis(const Tensor& x, size_t rank, size_t axis);

/// Tuples of indices for neighbouring axes, as single indices for the axis that merges those.
struct Tuples {
  Tuples(const Shape& shape, std::span<const Tensor> indices, int64_t first);

  size_t axis;
  /// In the shape that the indices broadcast to.
  Tensor places;
  /// The shape with that one axis, and with the axes of `places` instead.
  Shape merged;
  Shape selected;
};

/// Throws unless `mask` is bool.
void require_mask(const Tensor& mask);
/// Also throws unless it has the sizes of `shape` from `axis` on. Returns that axis, counted from the front.
size_t check_mask(const Tensor& mask, const Shape& shape, int64_t axis);
/// The indices for the axes from `axis` on, with each mask replaced by one vector of indices for each of its axes.
std::vector<Tensor> without_masks(const std::vector<Tensor>& indices, const Shape& shape, int64_t axis);

/// For an `InputSpec::draw`: indices into the first input, along the attribute `axis`, or flat without it.
Tensor draw_positions(const PartialCall& call, const Shape& shape);
/// Likewise, but valid for each of the axes from there on that the call has indices for.
Tensor draw_tuple_positions(const PartialCall& call, const Shape& shape);

}  // namespace subgrad::detail
