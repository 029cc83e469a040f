#pragma once

// The ways in which an engine can fail other than by an error of its own.

#include <subgrad/core/base/error.hpp>

#include <limits>
#include <string>

namespace subgrad::detail {

class EngineFault : public Error {
 public:
  EngineFault(const char* kind, const std::string& message) : Error(message), kind(kind) {}

  /// `crash`, `hang`, `flood` or `garbage`.
  const char* kind;
};

/// The user asked to stop. It says nothing about the engine.
class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

/// This thread waits no longer for a reply, whatever an engine's timeout. Shrinking a hang lowers it.
inline thread_local constinit double longest_wait = std::numeric_limits<double>::infinity();

}  // namespace subgrad::detail
