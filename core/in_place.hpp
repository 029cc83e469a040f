#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// Checks that a kernel may overwrite `x`, as `assign` does, and counts the write. A variable needs `NoGrad`.
inline void declare_write(const Tensor& x) {
  visit_dtype(x.dtype(), [&]<class T>(T) { x.mutable_data<T>(); });
}

}  // namespace subgrad::detail
