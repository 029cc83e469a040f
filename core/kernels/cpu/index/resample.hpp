#pragma once

#include <subgrad/core/kernels/fused_calls.hpp>

#include <span>

namespace subgrad::detail::kernels::cpu {

void resample(const Resample& kernel, const Array& out, std::span<const Array> inputs);

}  // namespace subgrad::detail::kernels::cpu
