#pragma once

// The updates and their defaults are those of PyTorch's optimizers of the same names.

#include <subgrad/train/optim/optimizer.hpp>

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
  /// Updates a float32 copy of each half parameter, so that steps too small for it add up.
  bool master_weights = false;
};

/// velocity = momentum * velocity + gradient, and then parameter -= learning_rate * velocity.
class SGD : public Optimizer {
 public:
  explicit SGD(const std::vector<Tensor>& parameters, const SGDOptions& options = {});
};

struct AdamOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// Adds this multiple of the parameter to its gradient.
  double weight_decay = 0;
  /// Divides by the largest mean square so far.
  bool amsgrad = false;
  /// Updates a float32 copy of each half parameter, so that steps too small for it add up.
  bool master_weights = false;
};

/// Steps along the running mean of the gradient, divided by the root of the running mean of its square.
class Adam : public Optimizer {
 public:
  explicit Adam(const std::vector<Tensor>& parameters, const AdamOptions& options = {});
};

struct AdamWOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// Each step first multiplies the parameter by 1 - rate * weight_decay.
  double weight_decay = 1e-2;
  bool amsgrad = false;
  /// Updates a float32 copy of each half parameter, so that steps too small for it add up.
  bool master_weights = false;
};

/// Adam with a weight decay that does not pass through the running means.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const std::vector<Tensor>& parameters, const AdamWOptions& options = {});
};

struct RMSpropOptions {
  double learning_rate = 1e-2;
  /// The share of the mean square that each step keeps.
  double alpha = 0.99;
  double eps = 1e-8;
  /// Adds this multiple of the parameter to its gradient.
  double weight_decay = 0;
  double momentum = 0;
  /// Divides by the gradient's running standard deviation instead.
  bool centered = false;
  /// Updates a float32 copy of each half parameter, so that steps too small for it add up.
  bool master_weights = false;
};

/// Steps along the gradient, divided by the root of the running mean of its square.
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(const std::vector<Tensor>& parameters, const RMSpropOptions& options = {});
};

struct LBFGSOptions {
  /// The length that each line search tries first.
  double learning_rate = 1;
  /// The most line searches in one `step`.
  int64_t max_iterations = 20;
  /// A step ends once no element of the gradient is larger than this.
  double gradient_tolerance = 1e-7;
  /// It also ends once an iteration changes the loss, or every element, by no more than this.
  double change_tolerance = 1e-9;
  /// The past iterations that it remembers. Each takes twice the memory of the parameters.
  int64_t history = 100;
};

/// Limited-memory BFGS with a strong-Wolfe line search. It needs `step(closure)`, and takes no further groups.
class LBFGS : public Optimizer {
 public:
  explicit LBFGS(const std::vector<Tensor>& parameters, const LBFGSOptions& options = {});
};

}  // namespace subgrad
