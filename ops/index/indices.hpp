#pragma once

#include <subgrad/core/launch.hpp>
#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad::detail {

/// `indices` as untracked int64, without filling out its broadcast axes. Another kind than integer is a `DTypeError`.
Tensor as_int64(const Tensor& indices, const char* what = "indices");

using Details = std::span<const int64_t>;

/// Refuses an element of `x`, which is int64 or float64, that is out of range: at once on the CPU, and on a device at
/// its next wait.
void check_range(const Tensor& x, const kernels::CheckRange& check);

}  // namespace subgrad::detail
