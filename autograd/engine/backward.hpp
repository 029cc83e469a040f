#pragma once

#include <subgrad/autograd/engine/node.hpp>
#include <subgrad/autograd/grad_mode.hpp>

#include <span>

namespace subgrad::detail {

/// What a rule sees while the tape is swept: the upstream gradients, the saved values, and which inputs are wanted.
class Backward {
 public:
  struct Input {
    bool wanted = false;
    Tensor gradient;
    /// The saved value with the history that it had then, if freezing has changed that.
    Tensor as_recorded;
  };
  using RegionSink = FunctionRef<void(RegionOf region, Tensor values)>;

  Backward(Node& node, std::span<Tensor> upstream, std::span<Input> inputs, RegionSink regions)
      : node_(node), upstream_(upstream), inputs_(inputs), regions_(regions) {}

  /// The gradient of an output, in its shape and dtype and with any strides; zeros if none arrived.
  const Tensor& grad(size_t output = 0) const;
  bool has_grad(size_t output) const { return upstream_[output].defined(); }

  /// A saved input, the saved result, and the extras in the order kept. One that has been written to since is an
  /// `AutogradError`.
  const Tensor& input(size_t index = 0) const;
  Tensor result() const;
  const Tensor& kept(size_t index = 0) const;
  /// Whether a saved input has not been written to.
  bool is_intact(size_t index = 0) const;

  /// The node being swept.
  Node& node() const { return node_; }

  size_t input_count() const { return inputs_.size(); }
  /// The dtype and shape of an input, whether saved or not.
  const Spec& spec(size_t index) const { return node_.inputs[index].spec; }
  bool wants(size_t index) const { return inputs_[index].wanted; }
  /// Sets an input's gradient, in that input's shape and dtype. An undefined one counts as zeros.
  void give(size_t index, Tensor gradient) { inputs_[index].gradient = std::move(gradient); }
  /// Adds `values` to a region of the first input's gradient, at a cost that does not grow with that input.
  void give_region(RegionOf region, Tensor values) { regions_(region, std::move(values)); }

  /// For a rule that is called once for each wanted input: which one is meant, and its dtype and shape.
  size_t index() const { return index_; }
  const Spec& spec() const { return spec(index_); }

  /// Whether no graph of the gradients is being built, so that a rule may use a fused kernel in place of recorded ops.
  static bool may_fuse() { return !grad_enabled(); }

  template <class Rule>
  void give_each(const Rule& rule) {
    for (index_ = 0; index_ < inputs_.size(); ++index_) {
      if (wants(index_)) give(index_, rule(*this));
    }
  }

 private:
  Node& node_;
  std::span<Tensor> upstream_;
  std::span<Input> inputs_;
  RegionSink regions_;
  size_t index_ = 0;
};

}  // namespace subgrad::detail
