#pragma once

#include <subgrad/core/tensor.hpp>

#include "side.hpp"

namespace bench {

/// In float32.
subgrad::Tensor draw_on_device(const Draw& draw);

/// `samples` elements from all over `x`, then the mean magnitude of all. torch_worker.py takes the same ones.
Array sample_of(const subgrad::Tensor& x);

}  // namespace bench
