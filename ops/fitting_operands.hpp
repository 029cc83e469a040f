#pragma once

#include <subgrad/ops/elementwise.hpp>

namespace subgrad::detail {

/// `on_tensors` for an op that refuses a number outside the other operand's range. That happens before the op has
/// opened, so the error is given its `name` here.
template <class F>
Tensor on_fitting_tensors(const char* name, const Operand& x, const Operand& y, F op) {
  if (x.tensor() != nullptr && y.tensor() != nullptr) return op(*x.tensor(), *y.tensor());
  const TensorPair pair = [&] {
    const ScopedValue<const char*> named(running_op, running_op != nullptr ? running_op : name);
    return TensorPair(x, y, OutOfRange::is_refused);
  }();
  return pair.narrowed(op(pair.x, pair.y));
}

}  // namespace subgrad::detail
