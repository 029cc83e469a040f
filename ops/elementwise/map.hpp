#pragma once

// What the element-wise families share: operands, broadcasting, and fitting a gradient back to its input.

#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/ops/operand.hpp>

namespace subgrad::detail {

/// `kernel` of the inputs, broadcast together, as a new tensor of `dtype`. It is channels-last if an input is.
Tensor run_map(kernels::Map kernel, DType dtype, InputList inputs);

/// The same into `out`, which may be one of the inputs.
void map_into(const Tensor& out, kernels::Map kernel, InputList inputs);

/// The loop `op`, computed as `dtype` is, with a result of `dtype`.
inline Tensor map(kernels::Elementwise op, DType dtype, InputList inputs) {
  return run_map({op, compute_dtype(dtype)}, dtype, inputs);
}

/// The shape that all the inputs broadcast to.
Shape common_shape(InputList inputs);

/// A number as a scalar tensor, at the precision that `dtype` computes in. For the parameters of a loop.
inline Tensor parameter(Scalar value, DType dtype) { return host_scalar(value, compute_dtype(dtype)); }

/// The axes of `whole` along which `part` is broadcast to it.
AxisSet broadcast_axes(const Shape& part, const Shape& whole);

/// `x` with `axes` merged into the axis `into`, and left in place at size 1. An op that sums along `into` then sums
/// over them too, with no result for each of their indices in between.
Tensor folded_into(const Tensor& x, AxisSet axes, size_t into);

/// `x` in the dtype that it computes in. A rule of several steps uses it, so that a half type is rounded only once.
Tensor widened(const Tensor& x);

/// Sums a gradient over the axes that `input` was broadcast along, and casts it to the dtype of `input`.
Tensor fit_to(Tensor gradient, const Spec& input);

/// Throws unless `x` is floating.
void require_floating(const Tensor& x, const char* what = "the input");
/// Throws if `dtype` is bool.
void require_number(DType dtype);

/// The dtype of a result that mixes two operands.
DType result_dtype(const Operand& x, const Operand& y);

/// What a C++ number becomes when it is outside the range of an integer tensor beside it.
enum class OutOfRange : uint8_t { wraps, widens, is_refused };

/// Two operands as tensors. A number beside a half tensor becomes float32, so that `x * 1e-9` is not `x * 0`.
class TensorPair {
 public:
  /// A number is refused before its op has opened, so that error takes the op's name from `op`.
  TensorPair(const Operand& x, const Operand& y, OutOfRange policy, const char* op);

  Tensor x;
  Tensor y;

  /// Takes a floating result back to the half type that a number may have widened.
  Tensor narrowed(Tensor result) const;

 private:
  DType dtype_;
};

/// Calls `op` with the operands as tensors. With `is_refused`, give its `name`.
template <class F>
Tensor on_tensors(const Operand& x, const Operand& y, F op, OutOfRange policy = OutOfRange::wraps,
                  const char* name = nullptr) {
  if (x.tensor() != nullptr && y.tensor() != nullptr) return op(*x.tensor(), *y.tensor());
  const TensorPair pair(x, y, policy, name);
  return pair.narrowed(op(pair.x, pair.y));
}

/// `kernel` of the inputs, summed over the axes along which `result` would broadcast to them.
Tensor run_map_sum(kernels::Map kernel, const Shape& result, DType dtype, InputList inputs);
/// Likewise over `axes`, for inputs that broadcast to a shape that is not empty.
Tensor run_sum_of(const kernels::MapSum& kernel, const Shape& result, DType dtype, InputList inputs);

/// What `fit_to(map(op, dtype, inputs), input)` gives, without the full-size tensor in between.
inline Tensor fitted_map(kernels::Elementwise op, DType dtype, InputList inputs, const Spec& input) {
  return run_map_sum({op, compute_dtype(dtype)}, input.shape, input.dtype, inputs);
}

/// What a rule reads.
enum class Keep : uint8_t { input, result, both };

/// An op without attributes that is one element-wise loop with a floating result.
inline Tensor floating_op(const char* name, kernels::Elementwise loop, const Tensor& x, Keep keep,
                          Tensor (*rule)(const Backward&)) {
  Op op(name, {x});
  if (keep != Keep::result) op.keep_input();
  if (keep != Keep::input) op.keep_result();
  return op.record(map(loop, floating_dtype(x.dtype()), {x}), rule);
}

}  // namespace subgrad::detail
