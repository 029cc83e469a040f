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

}  // namespace subgrad
