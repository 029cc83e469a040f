#pragma once

#include <subgrad/autograd/attrs.hpp>
#include <subgrad/core/base/scoped_value.hpp>
#include <subgrad/core/tensor.hpp>

#include <functional>
#include <vector>

namespace subgrad::detail {

/// One finished call of an op. Unless it is custom, running the op table's row of that name on these inputs and
/// attributes repeats it.
struct OpCall {
  const char* name;
  /// An optional input that was left out is undefined.
  std::vector<Tensor> inputs;
  Attrs attrs;
  std::vector<Tensor> outputs;
  /// Set for a custom op, whose name may also be that of a row, and for some ops of rules. It calls the op on other
  /// inputs, recorded as any call is, and it keeps `name` alive.
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> rerun = {};
};

/// For as long as it lives, sees each op that its thread runs, tracked or not, but not the ops that those are made of.
class Observer {
 public:
  Observer() : slot_(innermost, this) {}
  virtual ~Observer() = default;

  /// Ops that it runs itself are neither observed nor recorded.
  virtual void on_call(const OpCall& call) = 0;

  Observer* outer() const { return slot_.previous(); }

  static inline thread_local constinit Observer* innermost = nullptr;

 private:
  ScopedValue<Observer*> slot_;
};

}  // namespace subgrad::detail
