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

class Node;

/// Finished work that is not an op: the rule of `node`, or without one, an optimizer's step or one of a plan.
struct Work {
  const char* name;
  const Node* node;
  Device device;
  /// The size of the tensors that it took and gave.
  int64_t bytes;
};

/// For as long as it lives, sees each op that its thread runs, tracked or not, but not the ops that those are made of.
class Observer {
 public:
  Observer() : slot_(innermost, this) {}
  virtual ~Observer() = default;

  /// Ops that it runs itself are neither observed nor recorded.
  virtual void on_call(const OpCall& call) = 0;
  /// Before an op runs. If that throws, no `on_call` follows.
  virtual void on_start() {}
  /// Around other work, whose ops are shown too. `work` is null if it threw.
  virtual void on_work_start() {}
  virtual void on_work_end(const Work* /*work*/) {}
  /// If so, a compiled function runs eagerly, and each cast of `Autocast` is an op. Otherwise it sees what would run
  /// without it, and each step of a plan is shown as work.
  virtual bool needs_ops() const { return true; }

  Observer* outer() const { return slot_.previous(); }

  static bool any_needs_ops() {
    const Observer* observer = innermost;
    while (observer != nullptr && !observer->needs_ops()) observer = observer->outer();
    return observer != nullptr;
  }

  static inline thread_local constinit Observer* innermost = nullptr;

 private:
  ScopedValue<Observer*> slot_;
};

/// Runs `work` where this thread's observers see it. `describe` gives its `Work`, and is called only if there are any.
template <class Run, class Describe>
void run_observed(Run work, Describe describe) {
  if (Observer::innermost == nullptr) return work();
  const auto tell = [first = Observer::innermost](auto event) {
    for (Observer* observer = first; observer != nullptr; observer = observer->outer()) event(*observer);
  };
  const Work done = describe();
  tell([](Observer& observer) { observer.on_work_start(); });
  try {
    work();
  } catch (...) {
    tell([](Observer& observer) { observer.on_work_end(nullptr); });
    throw;
  }
  tell([&](Observer& observer) { observer.on_work_end(&done); });
}

}  // namespace subgrad::detail
