#pragma once

#include <subgrad/autograd/engine/region.hpp>
#include <subgrad/autograd/name_scope.hpp>
#include <subgrad/core/base/small_vector.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

namespace subgrad::detail {

struct NodeMetadata;
class Backward;
class Node;

/// The dtype, shape and device of a tensor, and so of its gradient.
struct Spec {
  DType dtype;
  Shape shape;
  Device device;

  explicit Spec(const Tensor& x) : dtype(x.dtype()), shape(x.shape()), device(x.device()) {}
  Spec() : dtype() {}
};

/// A tensor kept for a rule, with the version that its storage had then.
struct Saved {
  Tensor value;
  uint32_t version = 0;

  Saved() = default;
  explicit Saved(Tensor x) : value(std::move(x)), version(value.defined() ? body_of(value).storage->version() : 0) {}
};

/// One input of a recorded op.
struct Edge {
  Ref<History> source;  // null for an untracked input
  uint32_t output = 0;
  bool present = false;  // false for an optional input that was left out
  Spec spec;
  Saved saved;

  explicit Edge(const Tensor& x);
  Node* node() const;
};

/// One recorded op. It owns the nodes of its inputs, and the values that its rule needs.
class Node : public History {
 public:
  /// Computes the gradients of the wanted inputs.
  virtual void pull_back(Backward& backward) = 0;
  virtual bool is_variable() const { return false; }
  /// Whether its outputs only select or rearrange the elements of its one input.
  virtual bool is_view() const { return false; }
  /// If so, where an output lies in an input with this layout, unless strides cannot say that.
  virtual std::optional<Region> view_in(const Layout& /*input*/, size_t /*output*/) const { return std::nullopt; }

  /// Throws if `gradients`, one for each output, lack a part of that output's, which only the rule would add.
  virtual void require_whole(size_t /*output*/, std::span<const Tensor> /*gradients*/) const {}

  /// Drops what was saved, once the rule has run for the last time.
  void drop_saved();

  /// Null unless the node has hooks, keeps a gradient or is checkpointed; and one made on first use.
  NodeMetadata* find_metadata() const { return metadata_.load(std::memory_order_acquire); }
  NodeMetadata& metadata();

  /// No node made from now on has a smaller `sequence`.
  static uint64_t next_sequence();

  const char* name;
  /// Larger than that of every node made before, so it orders the tape.
  uint64_t sequence;
  /// Null outside any `NameScope`.
  Ref<ScopePath> scope;
  SmallVector<Edge, 2> inputs;
  SmallVector<Spec, 1> outputs;

  /// The storage of the first output, which fills it. The tensor itself would own this node.
  Ref<Storage> saved_result;
  uint32_t saved_result_version = 0;
  bool saved_result_is_channels_last = false;
  /// Other values that the forward pass left for the rule.
  SmallVector<Saved, 1> saved_extras;

  /// Whether it saved anything. If not, its rule can run any number of times.
  bool holds_values = false;
  /// Set by the sweep that will drop the saved values, or that started here without retaining the graph.
  std::atomic<bool> spent = false;

 protected:
  explicit Node(const char* op_name);
  ~Node() override;

 private:
  std::atomic<NodeMetadata*> metadata_ = nullptr;
};

inline Node* Edge::node() const { return static_cast<Node*>(source.get()); }
/// Null for an untracked tensor.
inline Node* node_of(const Tensor& x) { return static_cast<Node*>(body_of(x).history.get()); }

/// `values` as output `output` of `node`. A handle that others can see is left alone, and a new one made.
Tensor attach(Tensor values, Ref<History> node, size_t output = 0);
/// `values`, tracked but dependent on nothing, so that differentiating them gives zeros and not an error.
Tensor tracked_constant(const Tensor& values);

}  // namespace subgrad::detail
