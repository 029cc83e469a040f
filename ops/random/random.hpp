#pragma once

#include <subgrad/core/generator.hpp>
#include <subgrad/core/tensor.hpp>

namespace subgrad {

// All of these draw from the stream of `manual_seed`. The values depend neither on the threads nor on the ISA.

/// Uniform on [0, 1).
Tensor rand(const Shape& shape, DType dtype = DType::float32);
/// Normal, with mean 0 and variance 1.
Tensor randn(const Shape& shape, DType dtype = DType::float32);
/// Integers from `low` to `high` - 1.
Tensor randint(int64_t low, int64_t high, const Shape& shape, DType dtype = DType::int64);
/// The numbers from 0 to `n` - 1 in random order, as int64.
Tensor randperm(int64_t n);

struct MultinomialOptions {
  /// Whether an index can be drawn more than once.
  bool replacement = false;
};

/// `num_samples` int64 indices into the last axis of `weights`, drawn in proportion to them. The weights need not sum
/// to 1. One that is negative or not finite, or too few above 0, is a `ValueError`.
Tensor multinomial(const Tensor& weights, int64_t num_samples, const MultinomialOptions& options = {});

struct DropoutOptions {
  /// Without it the result is `x`, and nothing is drawn.
  bool training = true;
};

/// Sets each element to 0 with probability `p`, and divides the others by 1 - p.
Tensor dropout(const Tensor& x, double p = 0.5, const DropoutOptions& options = {});

}  // namespace subgrad
