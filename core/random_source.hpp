#pragma once

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/generator.hpp>

namespace subgrad::detail {

using RandomSource = FunctionRef<RandomState(int64_t blocks)>;

/// When set, it answers this thread's calls of `reserve_random_blocks`. Other threads may draw between any two of
/// those, so to repeat them it takes a list of the answers, and not just the state before the first.
inline thread_local constinit const RandomSource* random_source = nullptr;

}  // namespace subgrad::detail
