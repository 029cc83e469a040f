#pragma once

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/base/scoped_value.hpp>

namespace subgrad::detail::kernels {

struct Call;

/// While one exists, `launch` looks for devices, watches and sinks. Without any, every call goes straight to the CPU.
class Detour {
 public:
  Detour();
  Detour(const Detour&) = delete;
  Detour& operator=(const Detour&) = delete;
  ~Detour();
};

/// For as long as it is the innermost one, `before` is shown each call that this thread launches.
class LaunchWatch : Detour {
 public:
  explicit LaunchWatch(FunctionRef<void(const Call&)> before);

  void tell(const Call& call) const { before_(call); }

 private:
  FunctionRef<void(const Call&)> before_;
  ScopedValue<const LaunchWatch*> slot_;
};

/// Takes the calls of a thread in place of their back ends.
class CallSink : Detour {
 public:
  virtual void record(const Call& call) = 0;

  static inline thread_local constinit CallSink* innermost = nullptr;

 protected:
  ~CallSink() = default;
};

}  // namespace subgrad::detail::kernels
