#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// Set inside `skip_init`. A random parameter is then a placeholder: one NaN that is broadcast to its shape.
inline thread_local constinit bool skips_init = false;

/// Writes to one are dropped.
inline bool is_placeholder(const Tensor& x) {
  bool is_broadcast = skips_init && x.rank() > 0;
  for (size_t axis = 0; is_broadcast && axis < x.shape().size(); ++axis)
    is_broadcast = x.strides()[axis] == 0 || x.shape()[axis] == 1;
  return is_broadcast && x.numel() > 1;
}

}  // namespace subgrad::detail
