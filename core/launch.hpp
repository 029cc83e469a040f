#pragma once

// `kernels::launch` for those who hold tensors.

#include <subgrad/core/kernels/launch.hpp>
#include <subgrad/core/tensor_access.hpp>

namespace subgrad::detail {

inline kernels::Array::Array(const Tensor& x) : Array(x.defined() ? array_of(x) : Array{}) {}

/// The lists hold tensors, which may be temporaries.
template <class Kernel>
void launch(const Kernel& kernel, std::initializer_list<kernels::Array> outputs,
            std::initializer_list<kernels::Array> inputs) {
  kernels::launch({kernel, outputs, inputs});
}

using kernels::supports;

}  // namespace subgrad::detail
