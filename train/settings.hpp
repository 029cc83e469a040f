#pragma once

// Checks of the numbers that layers, optimizers, schedules and loaders are given.

#include <subgrad/core/base/fail.hpp>

#include <cmath>
#include <cstdint>

namespace subgrad::detail {

class SettingsOf {
 public:
  constexpr explicit SettingsOf(const char* owner) : owner_(owner) {}

  void not_negative(const char* name, double value) const {
    if (!std::isfinite(value) || value < 0) refuse(name, " must be finite and 0 or more, not ", value);
  }
  /// The share of a running mean that each step keeps.
  void decay_rate(const char* name, double value) const {
    if (!(value >= 0 && value < 1)) refuse(name, " must be 0 or more and below 1, not ", value);
  }

  // These two return `value`, for use in a constructor's initializers.
  int64_t at_least(const char* name, int64_t value, int64_t least) const {
    if (value < least) refuse(name, " must be ", least, " or more, not ", value);
    return value;
  }
  double probability(const char* name, double value) const {
    if (!(value >= 0 && value <= 1)) refuse(name, " must be from 0 to 1, not ", value);
    return value;
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<ValueError>(owner_, ": ", parts...);
  }

 private:
  const char* owner_;
};

}  // namespace subgrad::detail
