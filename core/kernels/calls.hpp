#pragma once

// The kernels that every back end has. Each is plain data, and its comment lists its arrays as `outputs <- inputs`,
// with an optional one in brackets. They may have any strides and dtypes unless it says otherwise, and an output
// overlaps no input. A compute dtype is float32, float64, int32 or int64.

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/scalar.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/elementwise.hpp>

#include <optional>
#include <span>

namespace subgrad::detail::kernels {

/// The element at index zero of an array on the host.
Scalar only_element(const Array& x);

/// out <- x. Broadcasts and converts it.
struct Copy {};

/// out <- nothing.
struct Fill {
  Scalar value;
};

/// out <- nothing. Element i of the contiguous `out` is start + i * step: in float64 if `step` is floating, and else in
/// int64, which wraps.
struct Iota {
  Scalar start;
  Scalar step;
};

/// out <- the inputs of `op`, which broadcast to it. `out` may be one of them.
struct Map {
  Elementwise op;
  DType compute;
};

/// The operation of a reduction or a scan. It must not mind how its operands are grouped.
enum class Fold : uint8_t {
  sum,
  min,
  max,
  product,  ///< not for `Scan`. A `Reduce` is over one axis that `out` keeps, and leaves the range only if its result
            ///< does
};

/// out, [workspace] <- x. `out` is contiguous, and `x` is not empty. The workspace is for `ExtremeGradient`, and has
/// the size that the back end asks for.
struct Reduce {
  Fold fold;
  DType compute;
  AxisSet axes;
  /// Divides each total before it is rounded to the dtype of `out`.
  double divisor = 1;
};

/// out <- x. The running fold; both are contiguous, and of one compute dtype.
struct Scan {
  Fold fold;
  bool exclusive = false;
  bool reverse = false;
  size_t axis = 0;
};

/// The step of a scan that cannot be regrouped. To a gated product, zero times anything is zero, so that a zero factor
/// cuts off an overflow or a NaN behind it.
enum class Recurrence : uint8_t {
  product,  ///< (x): h = h * x, from 1
  linear,   ///< (a, b): h = a * h + b, from 0
  // The rest are for floats only.
  gated_linear,      ///< likewise with a gated product
  product_gradient,  ///< (x, g, the exclusive running product), run against the direction of that product
  other_factors,     ///< the same for a whole product, whose one g stands at every step
  log_sum_exp,       ///< (x): h = log(exp(h) + exp(x)), from -inf
  tally_min,         ///< (x): how many elements so far hold the running minimum; negated unless x is one of them
  tally_max,         ///< likewise for the maximum
  // (tally, g): the gradient of a running extreme, run against its direction, under each rule for ties.
  to_earliest,
  to_latest,
  to_each,
  to_each_in_shares,
};

/// The state from which a line starts.
double first_state(Recurrence step);

/// out <- the inputs of `step`, all of one shape. Each line is taken in order: in float64 if `out` is floating, and
/// else in int64.
struct Recur {
  Recurrence step;
  size_t axis;
  bool reverse;
};

/// out <- x, extremes. The first index along `axis` at which `x` equals its extreme or is NaN; there must be one. All
/// are contiguous, `out` is int64, and the inputs have one compute dtype.
struct Find {
  size_t axis;
};

/// nothing <- x, of int64 or float64. Calls `fail` with the first element that is not from `low` to `high`. A device
/// does so at its next wait, so the kernels that follow must survive such an element.
struct CheckRange {
  Scalar low;
  Scalar high;
  void (*fail)(Scalar element, std::span<const int64_t> details);
  std::span<const int64_t> details = {};
};

// In the next two, the arrays have one rank. `index` is int64, from -n to n - 1 for an indexed axis of size n.

/// out <- x, index. out[..., j, ...] = x[..., index[..., j, ...], ...]; `index` and the other axes of `x` broadcast.
struct Gather {
  size_t axis;
};

/// out <- source, index. out[..., index[..., j, ...], ...] += source[..., j, ...], in the order of j. `out` and
/// `source` have one compute dtype; `index` has the shape of `source`, as `out` has in its other axes.
/// For more than 32 values of j, float32 is added in float64 and rounded once.
struct Scatter {
  size_t axis;
  /// What stands for the `+`. Without one, each value replaces the one before it, and the dtype may be any.
  std::optional<Fold> fold = Fold::sum;
};

/// out <- x. Each row of the int64 `out` gets the first indices of the stable order of that row of `x`, which may be
/// longer. -0 equals +0, and NaNs are equal and above all numbers. Both are contiguous; `x` has a compute dtype, of 64
/// bits for rows of 2^31 elements or more.
struct Sort {
  bool descending;
};

/// A matrix stored by rows, or if `transposed` by columns, that lie `pitch` elements apart.
struct MatrixLayout {
  int64_t pitch;
  bool transposed;
};

/// Nothing unless the last two axes lie so.
std::optional<MatrixLayout> matrix_layout(const Layout& layout);

/// out <- a, b, [bias]. The products over the last two axes, into the contiguous `out`, to which the other axes
/// broadcast. All have one compute dtype and a matrix layout, and none is empty. `bias` is a contiguous row.
struct Matmul {};

/// A place in the Philox4x32-10 stream of a seed, in blocks of 128 bits.
struct Stream {
  uint64_t seed;
  uint64_t block;
};

/// How many elements one block makes: each takes 64 bits if it is float64 or an integer, and else 32.
constexpr int64_t elements_per_block(DType dtype) { return is_integer(dtype) || dtype == DType::float64 ? 2 : 4; }

enum class Distribution : uint8_t {
  uniform,      ///< floats on [0, 1), with no more bits than their dtype holds
  normal,       ///< floats
  bernoulli,    ///< bools, true with a `probability` above 0
  integers,     ///< int64 from `low` to `low + range - 1`
  permutation,  ///< an int64 vector of the numbers from 0 up
};

/// out <- nothing. `out` is contiguous. But for a permutation, an element depends only on the stream and on its index.
struct Random {
  Distribution distribution;
  Stream stream = {};
  double probability = 0;
  int64_t low = 0;
  uint64_t range = 0;
};

}  // namespace subgrad::detail::kernels
