#pragma once

// The part of `AnomalyMode` that the sweep calls.

#include <subgrad/autograd/engine/node.hpp>

#include <span>
#include <string_view>

namespace subgrad::detail {

/// Whether this thread looks for NaNs. It is off inside a rule, which may make one and then select another value.
inline thread_local constinit bool checks_nans = false;

bool holds_nan(const Tensor& x);

/// Throws the error for a NaN that `event` made at `node`, which is on the tape behind `roots`.
[[noreturn]] void fail_nan_in_sweep(std::string_view event, const Node& node, std::span<Node* const> roots);

}  // namespace subgrad::detail
