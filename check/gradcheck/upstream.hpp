#pragma once

#include <subgrad/check/gradcheck/point.hpp>

namespace subgrad::detail::checker {

/// Throws `Stop` unless the gradient at `at` is linear in the upstream gradient of `outputs`. Only then do the rows of
/// the Jacobian speak for every upstream gradient.
void require_linear_backward(Subject& subject, const Evaluation& at, const std::vector<size_t>& outputs);

}  // namespace subgrad::detail::checker
