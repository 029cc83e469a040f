#pragma once

#include <subgrad/autograd/engine/node.hpp>
#include <subgrad/core/base/scoped_value.hpp>

namespace subgrad::detail {

/// For as long as it lives, sees the gradients of each sweep on its thread, but not of the sweeps inside that one.
class SweepObserver {
 public:
  SweepObserver() : slot_(innermost, this) {}
  virtual ~SweepObserver() = default;

  virtual void on_sweep_start() {}
  /// One gradient on its way to an output of `to`, before it is added to the others and before any hook.
  /// `from` is the node whose input that is, or null for a seed. With a `region`, it is zero elsewhere.
  virtual void on_gradient(const Node* from, const Node& to, size_t output, const Tensor& gradient,
                           const Region* region) = 0;
  /// Whether it must see the gradient on this edge. If not, a region's gradient may skip a view and go to its base.
  virtual bool needs_edge(const Node& /*from*/, const Node& /*to*/, size_t /*output*/) const { return true; }
  /// Not called for a sweep that throws.
  virtual void on_sweep_end() {}

  SweepObserver* outer() const { return slot_.previous(); }

  static inline thread_local constinit SweepObserver* innermost = nullptr;

 private:
  ScopedValue<SweepObserver*> slot_;
};

/// A tracked value by its place on the tape: the sequence of its node, and which output of that it is.
using TapePlace = std::pair<uint64_t, size_t>;

inline TapePlace tape_place(const Tensor& tracked) { return {node_of(tracked)->sequence, body_of(tracked).output}; }

}  // namespace subgrad::detail
