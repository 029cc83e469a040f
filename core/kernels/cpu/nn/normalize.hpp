#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/dtype.hpp>
#include <subgrad/core/base/isa.hpp>

namespace subgrad::detail::kernels {

/// Where the centre and the variance of a group come from.
enum class Statistics : uint8_t {
  mean_square,  ///< the centre is zero
  moments,
  given,  ///< the caller has filled them in, and they are constants
};

/// (x - centre) / sqrt(variance + eps) * weight + bias. The arrays are contiguous, of float32 or float64, and not
/// empty.
struct Normalization {
  DType dtype;
  /// The shape of `x`. Each index along the middle axis is a group.
  AroundAxis shape;
  /// Whether the weight and the bias lie along the inner axis, in which case there is no outer one, or along the
  /// groups.
  bool along_inner;
  Statistics source;
  double eps;
  const void* x;
  const void* weight;
  /// [3, groups]: two terms whose sum is the centre, which one number would hold too coarsely, and the variance.
  void* statistics;
};

/// Fills in the statistics too, unless they are given.
void normalize(const Normalization& norm, void* y, const void* bias);

/// The gradients of the weight and the bias come as `terms` [parts, 2, their size], for the caller to sum.
void normalize_backward(const Normalization& norm, void* dx, void* terms, const void* gradient);
/// How many parts that takes. It follows from the shape alone.
int64_t normalization_parts(const Normalization& norm);

/// The loops work on the groups from `begin` to short of `end`. `terms` is one part.
struct NormalizeLoops {
  void (*forward)(const Normalization& norm, void* y, const void* bias, int64_t begin, int64_t end);
  void (*backward)(const Normalization& norm, void* dx, void* terms, const void* gradient, int64_t begin, int64_t end);
};
template <Isa>
NormalizeLoops normalize_loops(DType compute);

}  // namespace subgrad::detail::kernels
