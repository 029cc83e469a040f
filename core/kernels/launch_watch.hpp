#pragma once

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/base/scoped_value.hpp>

namespace subgrad::detail::kernels {

struct Call;

/// For as long as it is the innermost one, `before` is shown each call that this thread launches.
class LaunchWatch {
 public:
  explicit LaunchWatch(FunctionRef<void(const Call&)> before);
  ~LaunchWatch();

  void tell(const Call& call) const { before_(call); }

 private:
  FunctionRef<void(const Call&)> before_;
  ScopedValue<const LaunchWatch*> slot_;
};

}  // namespace subgrad::detail::kernels
