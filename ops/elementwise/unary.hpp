#pragma once

#include <subgrad/ops/elementwise/map.hpp>

namespace subgrad::detail {

/// The one tensor that a rule reads.
enum class Keep : uint8_t { input, result };

/// An op without attributes that is one element-wise loop with a floating result.
template <class Loop>
Tensor floating_op(const char* name, Loop loop, const Tensor& x, Keep keep, Tensor (*rule)(const Backward&)) {
  Op op(name, {x});
  keep == Keep::input ? op.keep_input() : op.keep_result();
  return op.record(map(loop, floating_dtype(x.dtype()), {x}), rule);
}

}  // namespace subgrad::detail
