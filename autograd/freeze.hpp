#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

/// Stops tracking a variable, through every copy of its handle, and drops its gradient and its hooks. Optimizers pass
/// over it until it is unfrozen. No other thread may be using it.
void freeze(const Tensor& x);
/// Makes a frozen tensor the same variable again, so that ops recorded before `freeze` still give it their gradient.
/// Here and above, any other kind of tensor is an `AutogradError`.
void unfreeze(const Tensor& x);
bool is_frozen(const Tensor& x);

}  // namespace subgrad
