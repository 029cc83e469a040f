#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/dtype.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>

namespace subgrad::detail::kernels::cpu {

/// The call, with the elements of its arrays.
struct Normalization : Normalize {
  DType dtype;
  const void* x;
  const void* weight;
  void* statistics;
};

/// Fills in the statistics too, unless they are given.
void normalize(const Normalization& norm, void* y, const void* bias);
/// `dweight` and `dbias` may be absent.
void normalize_backward(const Normalization& norm, void* dx, const Array& dweight, const Array& dbias,
                        const void* gradient);

/// The loops work on the groups from `begin` to short of `end`. `terms` [2, size of the weight] is their
/// part of the gradients of the weight and the bias.
struct NormalizeLoops {
  void (*forward)(const Normalization& norm, void* y, const void* bias, int64_t begin, int64_t end);
  void (*backward)(const Normalization& norm, void* dx, void* terms, const void* gradient, int64_t begin, int64_t end);
};
template <Isa>
NormalizeLoops normalize_loops(DType compute);

}  // namespace subgrad::detail::kernels::cpu
