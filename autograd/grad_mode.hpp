#pragma once

#include <subgrad/core/base/scoped_value.hpp>

namespace subgrad {
namespace detail {

inline thread_local constinit bool recording_enabled = true;

}  // namespace detail

/// Whether ops on this thread are being recorded.
inline bool grad_enabled() { return detail::recording_enabled; }

/// Turns recording on or off on this thread until the end of the scope.
class GradMode {
 public:
  [[nodiscard]] explicit GradMode(bool enabled) : mode_(detail::recording_enabled, enabled) {}

 private:
  detail::ScopedValue<bool> mode_;
};

/// Nothing is recorded on this thread until the end of the scope.
class NoGrad : GradMode {
 public:
  [[nodiscard]] NoGrad() : GradMode(false) {}
};

}  // namespace subgrad
