#pragma once

// An op as the ops that it is made of, for those who know only some ops.

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/graph/step.hpp>
#include <subgrad/io/named_tensors.hpp>

namespace subgrad::detail {

struct OpParts {
  /// They read the inputs of the whole step, and these constants.
  std::vector<Step> steps;
  NamedTensors constants;
  /// The name of each of its results.
  std::vector<std::string> results;
};

/// Runs `call`, which is `step` with the types of its inputs, and watches the ops that it calls. It does so twice, on
/// other values and with other sizes for the free axes. Nothing unless both runs agree, as they do not if the op
/// launches a kernel of its own, or works with a size that is free. The new names are none that `is_taken`.
std::optional<OpParts> parts_of(const Step& step, const PartialCall& call,
                                FunctionRef<bool(const std::string&)> is_taken);

}  // namespace subgrad::detail
