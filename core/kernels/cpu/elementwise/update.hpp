#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>

#include <span>

namespace subgrad::detail::kernels::cpu {

/// A loop's runs are the parameter, the gradient and the statistics.
inline constexpr size_t update_runs = 2 + max_statistics;
inline constexpr size_t gradient_run = 1;

/// Updates the parameter and its statistics in one pass. All have one shape and any strides and float dtypes, and none
/// overlaps another. An absent statistic has no layout.
void update(const Update& step, const Array& parameter, const Array& gradient,
            std::span<const Array, max_statistics> statistics);

/// The run of an absent statistic is null.
using UpdateLoop = void (*)(const Update& step, std::byte* const* runs, int64_t count);
template <Isa>
UpdateLoop update_loop(UpdateRule rule, DType compute);

}  // namespace subgrad::detail::kernels::cpu
