#pragma once

// Finds the custom ops that compute only in float32 or a half float, whatever dtypes they take and return.

#include <subgrad/check/gradcheck/recording.hpp>

namespace subgrad::detail::checker {

/// The dtype that a call computes in, if it is a custom op that cannot be made to compute in float64.
std::optional<DType> narrow_dtype_of(const RecordedCall& call);

/// The arithmetic of the recorded function, if one of its ops is such a kernel.
std::optional<Narrow> find_narrow(const Recording& recording);

}  // namespace subgrad::detail::checker
