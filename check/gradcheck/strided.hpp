#pragma once

// Looks for a rule that is right only for contiguous tensors, by laying out the same inputs and upstream gradients in
// other ways. Each lies in a buffer with room for a read that takes it for contiguous.

#include <subgrad/check/gradcheck/subject.hpp>

#include <optional>

namespace subgrad::detail::checker {

/// Tries the function as a whole.
std::optional<GradcheckReport> find_stride_fault(const Problem& problem);

/// Tries each custom op that the function calls on `arguments`, alone. It must come before any sweep of the whole,
/// where such an op could read past the end of a gradient that `sum` has broadcast.
std::optional<GradcheckReport> find_stride_fault_in_custom_ops(const Problem& problem, const Tensors& arguments);

}  // namespace subgrad::detail::checker
