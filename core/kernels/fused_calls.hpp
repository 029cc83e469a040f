#pragma once

// The kernels that a back end may lack. Whoever launches one asks first, and else composes it from those of calls.hpp,
// whose conventions hold here too. "Floats" are float32 or float64, the same in all arrays. A back end that has
// `CrossEntropy` has its gradient too.
//
// A new one also goes into `Kernel` in launch.hpp. `compile` assumes that a call holds no pointer and overwrites all of
// its outputs; the exceptions are listed in `own_details` and `Step::reads_outputs`, in transforms/compile/.

#include <subgrad/core/kernels/calls.hpp>
#include <subgrad/core/kernels/window.hpp>

#include <string_view>

namespace subgrad::detail::kernels {

/// out <- the inputs of `op`. Sums over `axes` of the shape that they broadcast to, which is not empty, into the
/// contiguous `out`, and never holds all the terms.
struct MapSum {
  Elementwise op;
  DType compute;
  AxisSet axes;
};

/// dx <- x, extremes, g, [workspace]. Gives each result's g to the elements of `x` that equal its extreme or are NaN,
/// divided among them if `split`, and 0 to the rest. `extremes` and `g` keep the reduced axes at size 1, `dx` and
/// `extremes` are contiguous, and `x` is not empty. The workspace is the one that `Reduce` filled.
struct ExtremeGradient {
  AxisSet axes;
  bool split;
};

/// out <- values, indices. Zeros, with each value at its index along `axis`. All are contiguous.
struct Place {
  size_t axis;
};

/// out <- x. The square root of the sum of squares over `axes`, which overflows or underflows only if its result does.
/// `out` is contiguous float64 with the reduced axes at size 1, and `x` is not empty.
struct EuclideanNorm {
  AxisSet axes;
  DType compute;
};

/// out <- x, largest. The sum over `axes` of exp(x - largest), less 1. It keeps its relative accuracy wherever the
/// log-sum-exp is near 0. `out` and `largest` are contiguous floats of one shape, and `x` is not empty.
struct ExpExcess {
  AxisSet axes;
};

/// out <- a, b. The float64 sum of the float64 products of two contiguous arrays of floats, of one size.
struct Dot {};

/// As `Matmul`, but its result may be of a dtype that is narrower than the one it computes in, and so may its factors:
/// either or both of a half type, or both integers of up to 16 bits. The bias has the compute dtype.
struct NarrowMatmul {};

/// out <- sorted, values. Counts for each value the elements of its row of `sorted` that are below it in the order of
/// `Sort`, or with `right` not above it. `sorted` is one row, or has a row for each row of `values`. All are
/// contiguous, `out` is int64, and the inputs have one compute dtype.
struct Search {
  bool right;
};

/// out <- weights, uniform. Fills each row of the int64 `out` with indices into that row of `weights`, which are
/// finite, not negative, and positive often enough. `uniform` is from [0, 1), in the shape of `out` with `replacement`
/// and else of `weights`. All are contiguous, and the inputs are float64.
struct Multinomial {
  bool replacement;
};

/// y <- x. Along the last axis of contiguous floats.
struct Softmax {
  bool log;
};

/// Above this probability, the gradient of a score is taken as minus the sum of the others in its row.
inline constexpr double softmax_peak = 0.9;
inline constexpr double log_softmax_peak = -0.1;

/// dx <- y, g.
struct SoftmaxGradient : Softmax {};

/// losses, normalizers <- logits, labels. The loss of each row of contiguous floats, with one int64 label for each. A
/// row whose label is not a class has no loss and no gradient. The normalizers are three numbers a row, for the
/// gradient.
struct CrossEntropy {
  double smoothing;
};

/// dx <- logits, labels, normalizers, g.
struct CrossEntropyGradient : CrossEntropy {};

/// Where the centre and the variance of a group come from.
enum class Statistics : uint8_t {
  mean_square,  ///< the centre is zero
  moments,
  given,  ///< the caller has filled in the centre and the variance, and they are constants
};

/// y, statistics <- x, weight, bias. (x - centre) / sqrt(variance + eps) * weight + bias, for contiguous floats that
/// are not empty. The statistics are [4, groups]: two terms whose sum is the centre, which one number would hold too
/// coarsely; the variance, which may overflow; and 2 / sqrt(variance + eps), which does not.
struct Normalize {
  /// The shape of `x`, in the order of its memory. Each index along the middle axis is a group.
  AroundAxis shape;
  /// Whether the weight and the bias lie along the inner axis, in which case there is no outer one, or along the
  /// groups.
  bool along_inner;
  Statistics source;
  double eps;

  /// Whether it has many rows with a group in each column, as the batch norm of channels-last images does. On the CPU,
  /// x, y and their gradients may then all be bfloat16, beside float32 for the rest.
  bool is_tall() const { return !along_inner && shape.inner == 1 && shape.outer >= 32; }
};

/// dx, [dweight], [dbias] <- x, weight, statistics, g.
struct NormalizeGradient : Normalize {};

/// out <- q, k, v, [mask]. All are floats with the same leading axes, and none is empty; but the inputs other than the
/// mask may be of a half type. Their last axes have stride 1, and but for the mask's, their rows do not overlap. The
/// mask is added to the scores.
struct Attention {
  /// The last key that the first query sees, which may be negative. Each query sees one more than the one before.
  int64_t diagonal;
  double scale;
  /// If so, a row whose scores are all -inf gives NaN as `Softmax` does, and not zeros. Only the CPU takes it.
  bool is_as_softmax = false;
};

/// dq, dk, dv <- q, k, v, [mask], g. It computes the weights again, since they would take memory for queries times
/// keys.
struct AttentionGradient : Attention {};

/// y <- x, weight, [bias]. They are contiguous, and not empty: x [images, groups, channels, rows, cols], weight
/// [groups, filters, channels, taps], bias [groups, filters] and y [images, groups, filters, positions]. They have one
/// floating dtype, but the bias has the one that this computes in.
struct Convolution {
  int64_t images;
  int64_t groups;
  int64_t channels;
  int64_t filters;
  Window window;
  /// Whether x and y are channels-last in place of contiguous.
  bool channels_last = false;
};

/// x <- y, weight. The adjoint for x.
struct ConvolutionInputGradient : Convolution {};

/// weight <- x, y. The adjoint for the weight.
struct ConvolutionWeightGradient : Convolution {};

// The pools take contiguous arrays of one compute dtype that are not empty. Their last two axes are the planes, or the
// positions of a window without dilation. They may also all be channels-last.

/// pooled <- planes.
struct MaxPool {
  Window window;
};

/// The weight of each element of a window.
enum class PoolWeights : uint8_t {
  mean,           ///< one over the size of the window
  split_maxima,   ///< one over their count for the maxima, and none for the rest
  first_maximum,  ///< one for it alone
  last_maximum,
  all_maxima,
};

/// out <- x, [planes, maxima]. The weighted sum of each window of floats, or its adjoint. An element without weight is
/// not read as a number. The input and the result of `MaxPool` decide all weights but those of a mean.
struct WeightedPool {
  Window window;
  PoolWeights weights;
  bool adjoint;
};

/// out <- x, starts, places, weights. Multiplies each line along the middle axis of `x` by a sparse matrix. Element i
/// of the new line is the sum of weights[k] * line[places[k]], for k from starts[i] to short of starts[i + 1]. All are
/// contiguous; `starts` and `places` are int64, and the rest are floats. Three more inputs are a second matrix, for the
/// axis of `next_size` that comes next.
struct Resample {
  AroundAxis shape;
  int64_t next_size = 0;
};

/// An optimizer's rule. Its statistics come in the order given here; those in brackets may be absent, which turns that
/// part of the rule off.
enum class UpdateRule : uint8_t {
  sgd,      ///< [velocity]
  adam,     ///< mean, mean square, [largest mean square]
  rmsprop,  ///< [mean], mean square, [velocity]
};

inline constexpr size_t max_statistics = 3;

/// statistic = keep * statistic + take * value
struct MovingAverage {
  double keep = 0;
  double take = 0;
};

/// For each of several tensors: parameter, [three statistics] <- gradient; and after the last gradient, [condition,
/// step]. Updates the outputs in one pass. The parameters and gradients have one floating dtype and are not empty. A
/// statistic fills a buffer of its own, in the parameter's shape and the dtype that it computes in.
///
/// Only a device is given a bool condition, and then changes nothing unless it holds. The int64 step is then the one
/// for which the kernel itself must apply `at_step`.
struct Update {
  UpdateRule rule;
  double rate = 0;
  /// This multiple of the parameter is added to the gradient.
  double penalty = 0;
  /// The parameter is first multiplied by this.
  double shrink = 1;
  MovingAverage mean = {};
  MovingAverage square = {};
  MovingAverage velocity = {};
  /// The divisor is sqrt(mean square) * root_scale + eps.
  double root_scale = 1;
  double eps = 0;
  bool nesterov = false;

  /// With the corrections of that step, counted from 1.
  Update at_step(int64_t step) const;
};

inline constexpr size_t outputs_of_update = 1 + max_statistics;

/// outputs <- inputs, by source of the user's; see `DeviceKernel`. The arrays are contiguous.
struct UserKernel {
  std::string_view helpers;
  std::string_view body;
  /// Of the outputs, and then of the inputs.
  std::span<const std::string_view> names;
  int64_t items;
  DType compute;
};

// Only `compile` makes the last two, which fusion.hpp describes.

struct Fusion;
struct Fused {
  const Fusion* fusion;
};

struct ProductFusion;
struct FusedProduct {
  const ProductFusion* fusion;
};

}  // namespace subgrad::detail::kernels
