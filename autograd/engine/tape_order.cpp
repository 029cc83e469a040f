#include <subgrad/autograd/engine/tape_order.hpp>

#include <algorithm>
#include <array>
#include <queue>

namespace subgrad::detail {

// A node is newer than its inputs. So a heap of edges, newest target first, yields all the edges to one node in a row,
// and no table of visited nodes is needed. A variable that is used many times, as in a loop, would fill the
// heap. So further edges to a recent one join a list behind the first, which is linked through their sources.
TapeOrder::TapeOrder(std::span<Node* const> roots, uint64_t oldest) {
  struct Arrival {
    uint64_t sequence;
    Node* node;
    size_t edge;

    bool operator<(const Arrival& other) const { return sequence < other.sequence; }
  };
  std::priority_queue<Arrival> arrivals;
  std::array<Arrival, 16> recent{};
  const auto arrive = [&](Node* node, size_t edge) {
    if (node == nullptr || node->sequence < oldest) return;
    Arrival& slot = recent[node->sequence % recent.size()];
    if (slot.node == node) return void(sources_[edge] = std::exchange(sources_[slot.edge], edge));
    arrivals.push({node->sequence, node, edge});
    if (edge != none && node->inputs.empty()) slot = {node->sequence, node, edge};
  };
  for (Node* root : roots) arrive(root, none);
  while (!arrivals.empty()) {
    const Arrival arrival = arrivals.top();
    arrivals.pop();
    if (entries_.empty() || entries_.back().node != arrival.node) {
      entries_.push_back({arrival.node, sources_.size()});
      for (const Edge& edge : arrival.node->inputs) {
        sources_.push_back(none);
        arrive(edge.node(), sources_.size() - 1);
      }
    }
    for (size_t edge = arrival.edge; edge != none;) edge = std::exchange(sources_[edge], entries_.size() - 1);
  }
}

TapeOrder TapeOrder::behind(std::span<const Tensor> results, uint64_t oldest) {
  std::vector<Node*> roots;
  for (const Tensor& result : results) {
    if (is_tracked(result)) roots.push_back(node_of(result));
  }
  return TapeOrder(roots, oldest);
}

size_t TapeOrder::position_of(const Node& wanted) const {
  const auto entry =
      std::ranges::partition_point(entries_, [&](const Entry& e) { return e.node->sequence > wanted.sequence; });
  return entry != entries_.end() && entry->node == &wanted ? entry - entries_.begin() : none;
}

}  // namespace subgrad::detail
