#include <subgrad/autograd/engine/node.hpp>
#include <subgrad/autograd/engine/node_metadata.hpp>

namespace subgrad::detail {
namespace {

std::atomic<uint64_t> nodes_made{0};

class Constant final : public Node {
 public:
  explicit Constant(const Tensor& values) : Node("constant") { outputs.emplace_back(values); }
  void pull_back(Backward& /*backward*/) override {}
};

}  // namespace

Edge::Edge(const Tensor& x) : present(x.defined()), spec(present ? Spec(x) : Spec()) {
  if (!present) return;
  source = body_of(x).history;
  output = body_of(x).output;
}

Node::Node(const char* op_name)
    : name(op_name),
      sequence(nodes_made.fetch_add(1, std::memory_order_relaxed)),
      scope(Ref<ScopePath>::share(current_scope)) {}

Node::~Node() { delete find_metadata(); }

uint64_t Node::next_sequence() { return nodes_made.load(std::memory_order_relaxed); }

NodeMetadata& Node::metadata() {
  NodeMetadata* present = find_metadata();
  if (present != nullptr) return *present;
  auto made = std::make_unique<NodeMetadata>();
  return metadata_.compare_exchange_strong(present, made.get()) ? *made.release() : *present;
}

void Node::drop_saved() {
  for (Edge& edge : inputs) edge.saved.value = {};
  saved_result = {};
  saved_extras.clear();
  if (NodeMetadata* const present = find_metadata()) {
    const std::lock_guard lock(present->mutex);
    present->restore = nullptr;
  }
}

Tensor attach(Tensor values, Ref<History> node, size_t output) {
  if (!body_of(values).unique() || values.requires_grad() || body_of(values).frozen) values = alias_of(values);
  body_of(values).history = std::move(node);
  body_of(values).output = static_cast<uint32_t>(output);
  return values;
}

Tensor tracked_constant(const Tensor& values) { return attach(values, Ref<History>::adopt(new Constant(values))); }

}  // namespace subgrad::detail
