#pragma once

#include <subgrad/core/base/scalar.hpp>
#include <subgrad/core/tensor.hpp>

#include <functional>
#include <vector>

namespace subgrad {

/// Makes the fields of a batch from those of its examples: `examples[i][field]`.
using Collate = std::function<std::vector<Tensor>(const std::vector<std::vector<Tensor>>& examples)>;

struct PadCollateOptions {
  /// What each field is padded with. Fields beyond this list get 0.
  std::vector<Scalar> values = {};
  /// Puts the padding before the elements, as a batch of prompts needs it.
  bool at_start = false;
};

/// Stacks examples whose sizes differ, after padding every axis of a field to the longest in the batch.
Collate pad_collate(const PadCollateOptions& options = {});

}  // namespace subgrad
