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

/// The number that a setting has for `axis` of `axes`. It throws unless that is at least `least`, and fits 31 bits.
int64_t setting_at(const PerAxis& setting, const char* name, size_t axis, size_t axes, int64_t least);
/// The window along `axis` of the last `axes` of `shape`: only its settings, and with its positions too.
kernels::WindowAxis window_settings_at(const Shape& shape, size_t axis, size_t axes, const WindowSettings& settings);
kernels::WindowAxis checked_window_axis(const Shape& shape, size_t axis, size_t axes, const WindowSettings& settings);

/// A window over the last one or two `axes` of `shape`. With one, it has a single row.
kernels::Window checked_window(const Shape& shape, size_t axes, const WindowSettings& settings);

/// The setting `what` of the op `name`, with a number for each axis.
Ints for_axes(const char* name, const char* what, const PerAxis& setting, size_t axes);

/// The stride of a pool, which by default is its kernel.
inline const PerAxis& or_kernel(const PerAxis& stride, const PerAxis& kernel) {
  return stride.list().empty() ? kernel : stride;
}
inline Ints stride_of(const Attrs& attrs) { return attrs.has("stride") ? attrs.integers("stride") : Ints(); }

/// The number that an attribute has for the axis that is `back` from the end, or `any_size` if that is not known.
int64_t inferred_setting(const PartialCall& call, const char* name, int64_t back);

/// What can be told before a call of the positions of its window along the axis that is `back` from the end. The
/// attributes are those of a pool, or else `taps` is the size of the kernel there.
int64_t inferred_positions(const PartialCall& call, int64_t back, std::optional<int64_t> taps = std::nullopt);

}  // namespace subgrad::detail
