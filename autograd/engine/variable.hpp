#pragma once

#include <subgrad/autograd/engine/node.hpp>

#include <mutex>

namespace subgrad::detail {

/// The node of a leaf: where its gradient ends up. Any number of threads may use it at once.
class Variable final : public Node {
 public:
  explicit Variable(const Tensor& values) : Node("variable") { outputs.emplace_back(values); }

  void pull_back(Backward& /*backward*/) override {}
  bool is_variable() const override { return true; }

  void collect(Tensor gradient);
  /// Undefined if there is none.
  Tensor gradient() const;
  void set_gradient(Tensor gradient);
  /// Drops the gradient and the hooks. While it is frozen, it collects nothing.
  void set_frozen(bool frozen);

 private:
  mutable std::mutex mutex_;
  Tensor gradient_;
  bool frozen_ = false;
};

}  // namespace subgrad::detail
