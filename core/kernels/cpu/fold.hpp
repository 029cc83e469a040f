#pragma once

#include <subgrad/core/base/dtype.hpp>

#include <cstdint>

namespace subgrad::detail::kernels {

/// The operation of a reduction or a scan. It must not mind how its operands are grouped.
enum class Fold : uint8_t { sum, min, max };

/// The dtype of running totals. A float32 sum is added up in short float32 blocks, whose sums are carried in float64:
/// no term meets more than 24 float32 roundings, which bounds the error by 1.5e-6 of the terms' magnitudes.
constexpr DType total_dtype(Fold fold, DType compute) {
  return fold == Fold::sum && compute == DType::float32 ? DType::float64 : compute;
}

}  // namespace subgrad::detail::kernels
