#pragma once

#include <subgrad/core/tensor.hpp>

#include <vector>

namespace subgrad {

struct SGDOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  /// The share of each gradient after the first that is kept out of the velocity.
  double dampening = 0;
  /// Adds this multiple of the parameter to its gradient.
  double weight_decay = 0;
  /// Needs a momentum, and no dampening.
  bool nesterov = false;
};

/// Stochastic gradient descent as PyTorch defines it: velocity = momentum * velocity + gradient, and then
/// parameter -= learning_rate * velocity.
class SGD {
 public:
  /// The parameters must be variables. One that is listed twice, as tied weights are, is updated once.
  explicit SGD(const std::vector<Tensor>& parameters, const SGDOptions& options = {});

  /// Updates in place each parameter that has collected a gradient.
  void step();
  /// Clears the gradient of every parameter. Without it, gradients add up from one step to the next.
  void clear_grad() const;

  double learning_rate() const { return options_.learning_rate; }
  void set_learning_rate(double rate);

 private:
  struct Slot {
    Tensor parameter;
    Tensor velocity;  // undefined until the parameter's first step
  };

  Tensor direction(Slot& slot) const;

  std::vector<Slot> slots_;
  SGDOptions options_;
};

}  // namespace subgrad
