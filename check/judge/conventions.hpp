#pragma once

// Where engines may rightly differ; docs/engines.md has the list.

#include <subgrad/check/judge/reference.hpp>

namespace subgrad::detail {

struct Convention {
  /// As `NaN` or `signed zero`; null if there is none.
  const char* topic = nullptr;
  /// Whether unusual inputs are taken as the cause. The judge confirms that by running the engine without them.
  bool blames_inputs = false;

  explicit operator bool() const { return topic != nullptr; }
};

inline constexpr const char* out_of_range = "overflow or underflow on the way";
inline constexpr std::string_view signed_zero = "signed zero";

/// The convention that explains `misses` of `actual`. If there is none, only those that nothing explains are left.
Convention convention_for(const Reference& reference, OutcomePart part, const Tensor& actual, Misses& misses);

/// The convention under which an engine may refuse the call.
Convention convention_for_error(const StepCall& call);

/// The call with ordinary numbers in place of the odd ones.
StepCall with_ordinary_values(StepCall call);

}  // namespace subgrad::detail
