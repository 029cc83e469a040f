#pragma once

#include <subgrad/graph/step.hpp>

#include <unordered_set>

namespace subgrad::detail {

/// Drops the steps that do not lead to one of `names`, and returns `names` with all that the other steps read.
std::unordered_set<std::string> keep_needed(std::vector<Step>& steps, std::unordered_set<std::string> names);

}  // namespace subgrad::detail
