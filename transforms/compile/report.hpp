#pragma once

#include <subgrad/transforms/compile.hpp>
#include <subgrad/transforms/compile/executable.hpp>

namespace subgrad::detail::plans {

/// The ops that it runs, in a few words.
std::string label_of(const Step& step);
/// What it reads and writes.
int64_t bytes_of(const Step& step);
PlanReport::Work work_of(std::span<const Step> steps);

/// Fills in all but what an eager run does, and the remark.
PlanReport report_of(const Executable& executable);

}  // namespace subgrad::detail::plans
