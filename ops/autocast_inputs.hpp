#pragma once

// What `Autocast` does to an op's inputs. The op calls itself again on the casts, before it opens, so that they are on
// the tape and in a recording as calls of their own. Ops that it is made of are left alone.

#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/ops/shape/copies.hpp>

namespace subgrad::detail {

/// For a product. One with an integer or a float64 among its inputs stays as it is.
inline bool autocast_narrows(InputList inputs) {
  if (!is_autocasting()) return false;
  bool differs = false;
  for (const Tensor& input : inputs) {
    if (!input.defined()) continue;
    if (compute_dtype(input.dtype()) != DType::float32) return false;
    differs = differs || input.dtype() != autocast_target;
  }
  return differs;
}
inline Tensor narrowed_for_autocast(const Tensor& x) {
  return x.defined() && x.dtype() != autocast_target ? cast(x, autocast_target) : x;
}

/// For an op that must give float32: whether its floating inputs would give a half type. Casting the first will do.
inline bool autocast_widens(InputList inputs) {
  if (!is_autocasting() || !inputs.begin()->get().defined()) return false;
  DType dtype = inputs.begin()->get().dtype();
  for (const Tensor& input : inputs) dtype = input.defined() ? promote(dtype, input.dtype()) : dtype;
  return is_half(dtype);
}
inline Tensor as_float32(const Tensor& x) { return cast(x, DType::float32); }
/// For a module's own arithmetic on the result of a product.
inline Tensor widened_for_autocast(const Tensor& x) { return autocast_widens({x}) ? as_float32(x) : x; }

}  // namespace subgrad::detail
