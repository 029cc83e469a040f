#pragma once

// Reads and writes the elements of tensors without the kernels under test.

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/print.hpp>
#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/ties.hpp>

#include <array>
#include <limits>
#include <vector>

namespace subgrad::test {

/// Holds every element of every dtype exactly.
using Real = long double;
using Reals = std::vector<Real>;
static_assert(std::numeric_limits<Real>::digits >= 64);

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::array float_dtypes{DType::float16, DType::bfloat16, DType::float32, DType::float64};
inline constexpr std::array tie_rules{Ties::split, Ties::first, Ties::last, Ties::all};

/// The dot product of each index of `shape` with `strides`, in row-major order.
std::vector<int64_t> offsets_of(const Shape& shape, const Strides& strides);
/// The row-major strides of `shape`.
Strides dense_strides(const Shape& shape);
/// The strides that repeat `shape` up to `rank` axes, as broadcasting does.
Strides repeating_strides(const Shape& shape, const Strides& strides, size_t rank);

/// The elements in row-major order.
Reals values_of(const Tensor& x);
/// The elements broadcast to `shape`.
Reals values_of(const Tensor& x, const Shape& shape);
/// A contiguous tensor. Floats round to nearest; for an integer dtype the values must fit int64, and wrap.
Tensor tensor_of(const Reals& values, const Shape& shape, DType dtype);

/// The finite limits of a dtype.
Real lowest(DType dtype);
Real highest(DType dtype);
/// The distance between the floats of `dtype` next to `value`.
double ulp(double value, DType dtype);

}  // namespace subgrad::test
