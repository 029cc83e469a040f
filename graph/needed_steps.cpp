#include <subgrad/graph/needed_steps.hpp>

#include <algorithm>

namespace subgrad::detail {

std::unordered_set<std::string> keep_needed(std::vector<Step>& steps, std::unordered_set<std::string> names) {
  std::vector<Step> kept;
  for (size_t i = steps.size(); i-- > 0;) {
    Step& step = steps[i];
    if (std::ranges::none_of(step.outputs, [&](const std::string& name) { return names.contains(name); })) continue;
    for (std::string& name : names_read_by(step)) names.insert(std::move(name));
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);
  steps = std::move(kept);
  return names;
}

}  // namespace subgrad::detail
