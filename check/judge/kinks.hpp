#pragma once

#include <subgrad/check/judge/reference.hpp>

namespace subgrad::detail {

struct KinkVerdict {
  bool is_subgradient = false;
  /// The rule that the gradients follow, as `the tie rule "first"`; empty if they follow none that is known.
  std::string rule = {};
};

/// For `gradients`, one for each input, that are not subgrad's: whether a kink explains that.
KinkVerdict judge_at_kink(Reference& reference, const Tensors& gradients);

}  // namespace subgrad::detail
