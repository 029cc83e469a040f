#include <subgrad/autograd/engine/view_bases.hpp>

#include <utility>
#include <vector>

namespace subgrad::detail {

ViewBases::Base ViewBases::input_itself(size_t position) const {
  const Node& node = tape_.node(position);
  return {tape_.sources(position)[0], node.inputs[0].output, &node, {Layout(node.inputs[0].spec.shape)}};
}

ViewBases::Base ViewBases::of_input(size_t position, FunctionRef<bool(size_t)> needs_whole) {
  std::vector<size_t> readers;  // of views, newest first
  size_t oldest = position;
  while (!known_.contains(oldest)) {
    const size_t source = tape_.sources(oldest)[0];
    if (!tape_.node(source).is_view() || needs_whole(source)) break;
    readers.push_back(std::exchange(oldest, source));
  }
  const auto found = known_.find(oldest);
  Base base = found != known_.end() ? found->second : input_itself(oldest);
  for (size_t view = oldest; !readers.empty(); view = readers.back(), readers.pop_back()) {
    known_.try_emplace(view, base);
    const size_t output = tape_.node(readers.back()).inputs[0].output;
    if (std::optional<Region> region = tape_.node(view).view_in(base.region.layout, output)) {
      region->offset += base.region.offset;
      base.region = std::move(*region);
    } else {
      base = input_itself(readers.back());
    }
  }
  return base;
}

}  // namespace subgrad::detail
