#pragma once

#include <subgrad/core/base/dtype.hpp>

#include <limits>

namespace subgrad::detail {

/// The distance from 1 to the next float of `dtype`.
constexpr double epsilon_of(DType dtype) {
  if (dtype == DType::float16) return 0x1p-10;
  if (dtype == DType::bfloat16) return 0x1p-7;
  return dtype == DType::float32 ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
}

constexpr double largest_finite(DType dtype) {
  if (dtype == DType::float16) return 65504;
  if (dtype == DType::bfloat16) return 0x1.fep127;
  return dtype == DType::float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

}  // namespace subgrad::detail
