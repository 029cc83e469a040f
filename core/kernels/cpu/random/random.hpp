#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/calls.hpp>

namespace subgrad::detail::kernels::cpu {

void fill_random(const Random& random, const Array& out);

/// Writes four words for each of `count` blocks.
template <Isa>
void philox_blocks(uint32_t* words, Stream stream, int64_t count);

}  // namespace subgrad::detail::kernels::cpu
