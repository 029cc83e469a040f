#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>

namespace subgrad::detail::kernels::cpu {

// Both work along the last axis of contiguous float32 or float64 arrays of one shape, which do not overlap `out`.

void softmax(Softmax kind, const Array& out, const Array& x);
/// The gradient of the input, from the result `y` and its gradient.
void softmax_backward(Softmax kind, const Array& out, const Array& y, const Array& gradient);

struct SoftmaxLoops {
  void (*forward)(Softmax kind, void* out, const void* x, int64_t rows, int64_t cols);
  void (*backward)(Softmax kind, void* out, const void* y, const void* gradient, int64_t rows, int64_t cols);
};
template <Isa>
SoftmaxLoops softmax_loops(DType compute);

}  // namespace subgrad::detail::kernels::cpu
