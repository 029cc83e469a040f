#pragma once

// The one executor of steps. Its caller owns the values, and so decides which steps run and when a value is dropped.

#include <subgrad/autograd/sweep.hpp>
#include <subgrad/graph/step.hpp>

#include <string>
#include <unordered_map>

namespace subgrad::detail {

using Values = std::unordered_map<std::string, Tensor>;

/// Runs the step on `values` and adds its outputs to them. If it throws, `values` is as it was.
void run_step(const Step& step, Values& values);

/// `result` with its upstream gradient, or with ones if that is undefined. A result that is not floating is an
/// `AutogradError`, and a gradient of another shape a `ShapeError`.
Seed seed_of(const Tensor& result, const Tensor& gradient);

}  // namespace subgrad::detail
