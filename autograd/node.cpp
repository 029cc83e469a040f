#include <subgrad/autograd/node.hpp>

namespace subgrad::detail {
namespace {

std::atomic<uint64_t> next_sequence{0};

}  // namespace

Edge::Edge(const Tensor& x) : present(x.defined()), spec(present ? Spec(x) : Spec()) {
  if (!present) return;
  source = body_of(x).history;
  output = body_of(x).output;
}

Node::Node(const char* op_name) : name(op_name), sequence(next_sequence.fetch_add(1, std::memory_order_relaxed)) {}

void Node::drop_saved() {
  for (Edge& edge : inputs) edge.saved.value = {};
  saved_result = {};
  saved_extras.clear();
}

Tensor attach(Tensor values, Ref<History> node, size_t output) {
  if (!body_of(values).unique() || values.requires_grad()) values = alias_of(values);
  body_of(values).history = std::move(node);
  body_of(values).output = static_cast<uint32_t>(output);
  return values;
}

}  // namespace subgrad::detail
