#pragma once

#include <subgrad/autograd/engine/node.hpp>
#include <subgrad/autograd/engine/tape_order.hpp>

#include <map>

namespace subgrad::detail {

/// Follows chains of views on a tape back to the tensor that they show. So the gradient of `x(i, j)` is added to that
/// of `x` as one element, and never becomes a gradient for the row in between.
class ViewBases {
 public:
  /// An output of a node on the tape, and where an input of another node lies in it.
  struct Base {
    size_t position;
    size_t output;
    /// The node whose input it is.
    const Node* reader;
    Region region;
  };

  explicit ViewBases(const TapeOrder& tape) : tape_(tape) {}

  /// The base of the first input of the node at `position`. A view at a position for which `needs_whole` holds is a
  /// base itself.
  Base of_input(size_t position, FunctionRef<bool(size_t position)> needs_whole);

 private:
  /// That input as its own base.
  Base input_itself(size_t position) const;

  const TapeOrder& tape_;
  /// By the position of a view: the base of its input. With it, a long chain is followed only once.
  std::map<size_t, Base> known_;
};

}  // namespace subgrad::detail
