#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/dtype.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>

namespace subgrad::detail::kernels::cpu {

/// The call, with the elements of its arrays.
struct Normalization : Normalize {
  /// That of `x`.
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

/// For a call that `is_tall`, in float32 or bfloat16.
void normalize_tall(const Normalization& norm, void* y, const float* bias);
/// `dweight` and `dbias` may be null.
void normalize_tall_backward(const Normalization& norm, void* dx, float* dweight, float* dbias, const void* g);

/// These loops work on some rows, whose results start at `y` or `dx`. Totals have a place for each column, and room for
/// whole vectors.
struct TallNormalizeLoops {
  /// Adds the deviations from the first row of all, and their squares.
  void (*measure)(const Normalization& norm, Interval rows, double* first, double* second);
  void (*forward)(const Normalization& norm, Interval rows, void* y, const float* bias);
  /// Adds the gradient, and its product with the standardized input.
  void (*measure_gradient)(const Normalization& norm, Interval rows, const void* g, double* first, double* second);
  /// `means` [2, columns] are those of the same two.
  void (*backward)(const Normalization& norm, Interval rows, void* dx, const void* g, const float* means);
};
template <Isa>
TallNormalizeLoops tall_normalize_loops(DType stored);

}  // namespace subgrad::detail::kernels::cpu
