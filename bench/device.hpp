#pragma once

#include <subgrad/core/tensor.hpp>

#include "side.hpp"

namespace bench {

/// For the helpers of a `DeviceKernel`: 16 bytes of floats.
inline constexpr const char* pack_type = "typedef struct { ALIGNED(16) f32 v[4]; } Pack;";

/// The one that the flags name, until a dry run puts its own there.
subgrad::Device& chosen_device();

/// In float32.
subgrad::Tensor draw_on_device(const Draw& draw);

/// `samples` elements from all over `x`, then the mean magnitude of all. torch_worker.py takes the same ones.
Array sample_of(const subgrad::Tensor& x);

}  // namespace bench
