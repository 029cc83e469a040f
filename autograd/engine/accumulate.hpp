#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// Adds `gradient` to `total`, which may be undefined so far. They have one shape and dtype. The sum is recorded if a
/// graph is being built, and is otherwise made in place when nothing else can see one of the two.
void accumulate(Tensor& total, Tensor gradient);

/// The recorded op behind `to`, which the sweep needs too.
Tensor moved_to(Device device, const Tensor& x);
/// For an op that gives an input another shape. A host scalar among its inputs must first go to the op's device.
inline Tensor on_current_device(const Tensor& x) {
  return x.device() == current_device ? x : moved_to(current_device, x);
}

/// While the rule of an op with one input runs: what the sweep has added up for that input so far, or null if each
/// gradient must be seen alone.
inline thread_local constinit const Tensor* running_total = nullptr;

/// That total, if a rule may add to it in place and give no gradient, or else null. It spares a rule whose gradient is
/// mostly zeros from making them.
const Tensor* writable_total();

/// Adds `part` to `view` in place, unrecorded. They have one shape and dtype.
void add_in_place(const Tensor& view, const Tensor& part);

}  // namespace subgrad::detail
