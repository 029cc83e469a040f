#pragma once

// Checks of the numbers that optimizers, schedules and loaders are given.

#include <subgrad/core/base/fail.hpp>

#include <cmath>
#include <cstdint>

namespace subgrad::detail {

class SettingsOf {
 public:
  explicit SettingsOf(const char* owner) : owner_(owner) {}

  void not_negative(const char* name, double value) const {
    if (!std::isfinite(value) || value < 0) refuse(name, " must be finite and 0 or more, not ", value);
  }
  /// The share of a running mean that each step keeps.
  void decay_rate(const char* name, double value) const {
    if (!(value >= 0 && value < 1)) refuse(name, " must be 0 or more and below 1, not ", value);
  }
  void at_least(const char* name, int64_t value, int64_t least) const {
    if (value < least) refuse(name, " must be ", least, " or more, not ", value);
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<ValueError>(owner_, ": ", parts...);
  }

 private:
  const char* owner_;
};

}  // namespace subgrad::detail
