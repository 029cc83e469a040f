#pragma once

// The ways to compute one product, each for a kind of shape. But for `plain_gemm`, an element's bits depend only on its
// row of `a` and its column of `b`, so threads may cut a result in any way once its method is chosen.

#include <subgrad/core/kernels/cpu/linalg/matmul.hpp>

namespace subgrad::detail::kernels::cpu {

using GemmMethod = void (*)(const Gemm& product);

GemmMethod method_for(const Gemm& product);

/// For any product of floats or of integers of up to 16 bits. It packs blocks of `b`.
void blocked_gemm(const Gemm& product);

// A few rows times a large matrix, which packing would read twice. These read it once, where it lies.

/// The most rows that count as a few.
inline constexpr int64_t most_few = 12;

/// For a `b` that is not transposed. It is swept a few of its rows at a time.
void shallow_gemm(const Gemm& product);
/// For a transposed `b`, as in a linear layer: each result is the dot product of two rows.
void few_rows_gemm(const Gemm& product);
/// Likewise for a few columns, with the large matrix on the left.
void few_columns_gemm(const Gemm& product);

/// For wide integers, and for the other products with one row or column. All have one dtype.
void plain_gemm(const Gemm& product);

/// Adds the products over the two halves of a long sum. So no element is the sum of more than a few hundred terms in a
/// row, and its error does not grow with the length.
void by_halves(GemmMethod method, const Gemm& product);

}  // namespace subgrad::detail::kernels::cpu
