#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

/// The matrix product over the last two axes, as in NumPy: leading axes broadcast, and a vector is a row on the left
/// and a column on the right.
Tensor matmul(const Tensor& x, const Tensor& y);
/// `matmul` in the dtype of its sums: int32 for narrower integers, as quantized models need, and float32 for the half
/// types. It is much faster than casting the factors first.
Tensor wide_matmul(const Tensor& x, const Tensor& y);

/// x weight^T + bias, for `x` [..., inputs], `weight` [outputs, inputs] and an optional `bias` [outputs].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

namespace detail {
struct Spec;
/// `fit_to(matmul(x, y), input)`, without a product for each item of a batch that shares `input`.
Tensor summed_product(const Tensor& x, const Tensor& y, const Spec& input);
}  // namespace detail

}  // namespace subgrad
