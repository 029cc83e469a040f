#pragma once

#include <subgrad/autograd/engine/node.hpp>

#include <cstddef>
#include <span>
#include <vector>

namespace subgrad::detail {

/// The nodes behind some results, newest first, with their edges as positions in that order. It writes nothing to the
/// nodes, so threads may share them; the results must outlive it.
class TapeOrder {
 public:
  static constexpr size_t none = SIZE_MAX;

  /// Null roots are left out, and so is every node whose sequence is below `oldest`.
  explicit TapeOrder(std::span<Node* const> roots, uint64_t oldest = 0);
  /// The same for the nodes of `results`, which may be undefined or untracked.
  static TapeOrder behind(std::span<const Tensor> results, uint64_t oldest = 0);

  size_t size() const { return entries_.size(); }
  Node& node(size_t position) const { return *entries_[position].node; }
  /// For each input of a node, the position of the node that made it, or `none`.
  std::span<const size_t> sources(size_t position) const {
    return {sources_.data() + entries_[position].first_source, node(position).inputs.size()};
  }
  /// `none` if the node is not on this tape.
  size_t position_of(const Node& wanted) const;

 private:
  struct Entry {
    Node* node;
    size_t first_source;
  };

  std::vector<Entry> entries_;
  std::vector<size_t> sources_;
};

}  // namespace subgrad::detail
