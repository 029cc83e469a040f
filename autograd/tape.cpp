#include <subgrad/autograd/engine/tape_order.hpp>
#include <subgrad/autograd/tape.hpp>

namespace subgrad {

Tape::Tape(const Tensor& result) {
  detail::Node* const root = detail::node_of(result);
  const detail::TapeOrder order({&root, 1});
  const auto oldest_first = [&](size_t position) { return order.size() - 1 - position; };
  entries_.resize(order.size());
  for (size_t position = 0; position < order.size(); ++position) {
    const detail::Node& node = order.node(position);
    Entry& entry = entries_[oldest_first(position)];
    entry.op = node.name;
    if (node.scope) entry.scope = node.scope->text;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const detail::Edge& edge = node.inputs[i];
      if (!edge.present) continue;
      const auto source = edge.source ? std::optional(oldest_first(order.sources(position)[i])) : std::nullopt;
      entry.inputs.push_back({{edge.spec.dtype, edge.spec.shape}, source, edge.output});
    }
    for (const detail::Spec& output : node.outputs) entry.outputs.push_back({output.dtype, output.shape});
  }
}

}  // namespace subgrad
