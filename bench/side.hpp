#pragma once

// What the two libraries have in common here. No source file includes both of them.

#include <memory>
#include <string>
#include <vector>

#include "workload.hpp"

namespace bench {

/// Row-major values.
struct Array {
  Sizes shape;
  std::vector<float> values;
};

struct Inputs {
  std::vector<Array> operands;
  Array upstream;  // the gradient of the result
};

/// One library, set up for one workload with its own copy of the inputs.
class Side {
 public:
  virtual ~Side() = default;

  /// The op on untracked operands.
  virtual void forward() const = 0;
  /// The op on tracked operands, then backward to a contiguous gradient for each.
  virtual void both() const = 0;
  /// What `forward` computes, then the gradients that `both` does.
  virtual std::vector<Array> results() const = 0;
};

/// Uniform on [0, 1): no sum cancels, so the two sides can be held to a tight relative tolerance.
Inputs random_inputs(const Workload& workload);

std::unique_ptr<Side> subgrad_side(const Workload& workload, const Inputs& inputs);
std::unique_ptr<Side> libtorch_side(const Workload& workload, const Inputs& inputs);

// These set the library's threads, and return its version and instruction set.
std::string start_subgrad(int threads);
std::string start_libtorch(int threads);

}  // namespace bench
