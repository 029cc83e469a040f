#pragma once

#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad::detail {

/// `indices` as untracked int64, without filling out its broadcast axes. Another kind than integer is a `DTypeError`.
Tensor as_int64(const Tensor& indices, const char* what = "indices");

/// An element of the int64 `indices` that is not from `low` to `high`, if there is one.
std::optional<int64_t> index_outside(const Tensor& indices, int64_t low, int64_t high);

}  // namespace subgrad::detail
