#pragma once

#include <subgrad/core/base/scalar.hpp>
#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad {

Tensor zeros(const Shape& shape, DType dtype = DType::float32);
Tensor ones(const Shape& shape, DType dtype = DType::float32);
/// A value that `dtype` cannot hold (300 as int8) is a `ValueError`; floats round.
Tensor full(const Shape& shape, Scalar value, DType dtype = DType::float32);

// The shape of `x`, and its dtype unless another is given. The results are untracked.
Tensor zeros_like(const Tensor& x, std::optional<DType> dtype = std::nullopt);
Tensor ones_like(const Tensor& x, std::optional<DType> dtype = std::nullopt);
Tensor full_like(const Tensor& x, Scalar value, std::optional<DType> dtype = std::nullopt);

/// start, start + step, ... short of `stop`, which a float can reach by rounding. The default dtype is int64 if all
/// three are integers, else float32.
Tensor arange(Scalar start, Scalar stop, Scalar step = 1, std::optional<DType> dtype = std::nullopt);
inline Tensor arange(Scalar stop, std::optional<DType> dtype = std::nullopt) { return arange(0, stop, 1, dtype); }

/// `num` evenly spaced values from `start` to `stop`, both included. For an integer dtype they are rounded down.
Tensor linspace(double start, double stop, int64_t num, DType dtype = DType::float32);

/// An `n` by `m` matrix with ones on its diagonal and zeros elsewhere.
Tensor eye(int64_t n, int64_t m, DType dtype = DType::float32);
inline Tensor eye(int64_t n, DType dtype = DType::float32) { return eye(n, n, dtype); }

}  // namespace subgrad
