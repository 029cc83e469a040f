#pragma once

// The checks that convolutions, pools, norms and attention share.

#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/kernels/window.hpp>
#include <subgrad/ops/nn/per_axis.hpp>

namespace subgrad::detail {

/// The dtype that the defined inputs promote to. One that is not floating is a `DTypeError`.
DType floating_result(InputList inputs);

/// Throws unless `vector` is undefined or has shape [size].
void require_vector(const Tensor& vector, int64_t size, const char* name);

struct WindowSettings {
  PerAxis kernel;
  PerAxis stride;
  PerAxis padding;
  PerAxis dilation = 1;
};

/// A window over the last one or two `axes` of `shape`. With one, it has a single row.
kernels::Window checked_window(const Shape& shape, size_t axes, const WindowSettings& settings);

}  // namespace subgrad::detail
