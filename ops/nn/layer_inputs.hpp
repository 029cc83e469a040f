#pragma once

// The checks that convolutions, pools, norms and attention share.

#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/kernels/window.hpp>
#include <subgrad/ops/nn/per_axis.hpp>
#include <subgrad/ops/table/inference.hpp>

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

/// What can be told before a call of the positions of its window along the axis that is `back` from the end. The
/// attributes are those of a pool, or else `taps` is the size of the kernel there.
int64_t inferred_positions(const PartialCall& call, int64_t back, std::optional<int64_t> taps = std::nullopt);

}  // namespace subgrad::detail
