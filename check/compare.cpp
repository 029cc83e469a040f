#include <subgrad/check/compare.hpp>
#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/tensor_json.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace subgrad {
namespace {

using detail::Bounds;
using detail::bounds_for;
using detail::element_text;
using detail::text;

uint64_t distance(int64_t a, int64_t b) {
  return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
}

/// The place of a float among all of its type, counted from zero.
template <class T>
int64_t ordinal(T value) {
  using Bits = std::conditional_t<sizeof(T) == 2, int16_t, std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>;
  const auto bits = std::bit_cast<Bits>(value);
  const int64_t magnitude = bits & std::numeric_limits<Bits>::max();
  return bits < 0 ? -magnitude : magnitude;
}

/// How far `actual` lies outside the tolerance: above zero if and only if it does.
template <class T>
double excess(T actual, T expected, const Tolerance& tolerance, Bounds bounds) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<double>(distance(actual, expected));
  } else {
    const auto a = detail::convert<double>(actual);
    const auto e = detail::convert<double>(expected);
    if (!std::isfinite(a) || !std::isfinite(e)) {
      return a == e || (std::isnan(a) && std::isnan(e)) ? 0 : std::numeric_limits<double>::infinity();
    }
    if (tolerance.exact) {
      return a == e && std::signbit(a) != std::signbit(e) ? std::numeric_limits<double>::min() : std::abs(a - e);
    }
    if (tolerance.ulp) {
      const uint64_t ulps = distance(ordinal(actual), ordinal(expected));
      return ulps > static_cast<uint64_t>(*tolerance.ulp) ? static_cast<double>(ulps) : 0;
    }
    return std::abs(a - e) - (bounds.atol + bounds.rtol * std::abs(e));
  }
}

struct Differences {
  int64_t count = 0;
  int64_t worst = 0;
  double worst_excess = 0;
  Scalar actual;
  Scalar expected;
};

template <class T>
Differences differences(const T* actual, const T* expected, int64_t count, const Tolerance& tolerance) {
  const Bounds bounds = bounds_for(dtype_of<T>, tolerance);
  Differences found;
  for (int64_t i = 0; i < count; ++i) {
    const double outside = excess(actual[i], expected[i], tolerance, bounds);
    if (outside > 0) ++found.count;
    if (outside > found.worst_excess) found = {found.count, i, outside, actual[i], expected[i]};
  }
  return found;
}

std::string describe(const Tolerance& tolerance, DType dtype) {
  if (tolerance.exact || !is_floating(dtype)) return "exact";
  if (tolerance.ulp) return text(*tolerance.ulp, " ulp");
  const Bounds bounds = bounds_for(dtype, tolerance);
  return text("rtol ", bounds.rtol, ", atol ", bounds.atol);
}

}  // namespace

detail::Bounds detail::bounds_for(DType dtype, const Tolerance& tolerance) {
  const Bounds defaults = dtype == DType::float64   ? Bounds{1e-9, 1e-11}
                          : dtype == DType::float32 ? Bounds{1e-5, 1e-5}
                          : dtype == DType::float16 ? Bounds{2e-3, 1e-3}
                                                    : Bounds{1.6e-2, 1e-2};
  return {tolerance.rtol.value_or(defaults.rtol), tolerance.atol.value_or(defaults.atol)};
}

Comparison compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (!(tolerance.rtol.value_or(0) >= 0 && tolerance.atol.value_or(0) >= 0 && tolerance.ulp.value_or(0) >= 0)) {
    detail::fail<ValueError>("compare: a tolerance cannot be negative or NaN");
  }
  const DType dtype = expected.dtype();
  if (actual.shape() != expected.shape())
    return {text("the shape is ", actual.shape(), ", expected ", expected.shape())};
  if (actual.dtype() != dtype) return {text("the dtype is ", actual.dtype(), ", expected ", dtype)};

  const Tensor a = detail::dense(detail::on_host(actual), dtype);
  const Tensor e = detail::dense(detail::on_host(expected), dtype);
  const Differences found = detail::visit_dtype(
      dtype, [&]<class T>(T) { return differences(a.data<T>(), e.data<T>(), e.numel(), tolerance); });
  if (found.count == 0) return {};
  const Ints worst = detail::index_at(found.worst, e.shape());
  return {text(found.count, " of ", e.numel(), " elements differ (", describe(tolerance, dtype), "); the worst, at ",
               worst, ", is ", element_text(found.actual, dtype), ", expected ", element_text(found.expected, dtype)),
          found.count, worst};
}

}  // namespace subgrad
