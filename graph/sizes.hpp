#pragma once

// For the library's own layers, whose shapes must follow the free axes of a trace.

#include <subgrad/core/tensor.hpp>

#include <vector>

namespace subgrad::detail {

/// A size that knows where it came from: a number, or an axis of a tensor, which must outlive it.
struct Size {
  Size(int64_t value) : value(value) {}
  Size(const Tensor& x, int64_t axis) : value(x.size(axis)), source(&x), axis(axis) {}

  int64_t value;
  const Tensor* source = nullptr;
  int64_t axis = 0;
};
using Sizes = std::vector<Size>;

/// The sizes of the first `count` axes of `x`.
Sizes leading_sizes(const Tensor& x, int64_t count);

// `reshape` and `zeros`. In a trace that has free axes, the graph works the shape out when it runs.
Tensor reshape_to(const Tensor& x, const Sizes& sizes);
Tensor zeros_of(const Sizes& sizes, DType dtype, Device device);

}  // namespace subgrad::detail
