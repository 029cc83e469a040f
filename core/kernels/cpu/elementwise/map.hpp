#pragma once

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/calls.hpp>

#include <cstdint>
#include <span>

namespace subgrad::detail::kernels::cpu {

/// One input of an element-wise loop: a contiguous run, or one value that is repeated.
struct MapInput {
  const void* data;
  bool repeated;
};

/// An element-wise loop whose inputs and output all have one compute dtype. It returns a tally, which is 0 for all but
/// the loops that say what they count.
using MapLoop = int64_t (*)(void* out, const MapInput* inputs, int64_t count);

struct MapKernel {
  MapLoop loop;
  DType compute;
  /// Its work for each element, in units of one addition. It decides when threads pay.
  int64_t cost = 1;
  /// How many inputs, from the first, it reads so seldom that they are not worth fetching ahead.
  size_t seldom_read = 0;
};

/// The loop of `op` for the active ISA. That of `pow_gradient` takes x^(y - 1) as a fourth input.
const MapKernel& map_kernel(Elementwise op, DType compute);

// Each family has the loops of some functions, and gives null for the rest.
template <Isa>
MapLoop arithmetic_loop(Elementwise op, DType compute);
template <Isa>
MapLoop algebra_loop(Elementwise op, DType compute);
template <Isa>
MapLoop function_loop(Elementwise op, DType compute);
template <Isa>
MapLoop activation_loop(Elementwise op, DType compute);
template <Isa>
MapLoop rectifier_loop(Elementwise op, DType compute);
template <Isa>
MapLoop special_loop(Elementwise op, DType compute);
template <Isa>
MapLoop slope_loop(Elementwise op, DType compute);
template <Isa>
MapLoop statistic_loop(Elementwise op, DType compute);
MapLoop division_loop(Elementwise op, DType compute);

/// outer(left(a, b), right(c, d)), of floats. Each is `add`, `sub` or `mul`. A side that is `none` is one input, and on
/// the left that needs a `sub`.
struct Compound {
  static constexpr Elementwise none = Elementwise::count;

  Elementwise outer;
  Elementwise left;
  Elementwise right;
};
template <Isa>
MapLoop compound_loop(const Compound& ops, DType compute);

/// The function of one input that gives this power, if there is one.
std::optional<Elementwise> shortcut_for_power(double exponent);
/// `pow` or `pow_gradient`. The common exponents, if they are of rank 0, have faster loops of their own.
void map_power(const Map& kernel, const Array& out, std::span<const Array> inputs);

/// Writes `kernel` of the inputs to `out`, and returns the sum of the tallies. The inputs broadcast to `out`, and every
/// array may have any dtype and strides. `out` may be one of the inputs, but must not overlap one otherwise.
int64_t map(const MapKernel& kernel, const Array& out, std::span<const Array> inputs);

/// Sums over `axes` what `term` makes of the inputs, broadcast to `shape`, into the contiguous `out`. The terms are
/// made a block at a time and summed while they are in the cache. `shape` is not empty.
void map_sum(const MapKernel& term, const Array& out, std::span<const Array> inputs, const Shape& shape, AxisSet axes);

}  // namespace subgrad::detail::kernels::cpu
