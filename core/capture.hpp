#pragma once

// What `compile` must hear while it captures a function. No kernel runs then, so whoever reaches a tensor's elements
// without `launch`, or keeps state on the host, says so here.

#include <subgrad/core/base/lifetime.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/core/kernels/launch_watch.hpp>
#include <subgrad/core/tensor.hpp>

#include <atomic>
#include <functional>
#include <set>
#include <vector>

namespace subgrad::detail {

/// C++ code that a plan calls in each run, between its kernels.
struct HostStep {
  using Tensors = std::vector<Tensor>;

  const char* name;
  /// It gets the tensors that it writes, and then those that it only reads. It must capture no other tensor of the run.
  std::function<void(const Tensors&)> run;
  /// Set if it works on an object with state, such as an optimizer. It may then use the gradients of variables, and
  /// write to those and to any tensor from outside the function.
  const Lifetime* owner = nullptr;
  /// For such a step: returns what puts that state back as it is now.
  std::function<std::function<void()>()> save = {};
};

class Capture : public kernels::CallSink {
 public:
  /// Null outside a capture, and while it is paused.
  static Capture* active() { return static_cast<Capture*>(innermost); }

  /// For each new storage. `bytes` is not known for a borrowed one.
  virtual void on_new_storage(Storage& storage, int64_t bytes) = 0;
  /// Before `reader` reads or writes the elements on the host. It computes them if they are constants, and else throws.
  virtual void on_host_access(const Tensor& x, const char* reader) = 0;
  /// Before a write in place that a user asked for.
  virtual void on_write(const Tensor& x) = 0;
  /// Before the gradient of a variable is used, or else replaced.
  virtual void on_gradient(History& variable, bool is_used) = 0;
  /// Before a sweep finds the gradient of a result of that node.
  virtual void on_asked_for(History& node) = 0;
  virtual void add_host_step(HostStep step, const HostStep::Tensors& written, const HostStep::Tensors& read) = 0;

  /// The op whose rule is running, for the description of the plan.
  const char* rule = nullptr;
  /// The thread's `private_stream` at the start. Any later one is the function's own.
  const RandomState* const stream = private_stream;
  /// Whether convolutions may turn images channels-last, and whether one has.
  bool may_change_layout = true;
  bool has_changed_layout = false;
  /// Set to a reason if the plan may serve only this call.
  const char* single_use = nullptr;
  /// The plan is valid while every guard returns true. `guarded` lists the objects that have a guard already.
  std::vector<std::function<bool()>> guards;
  std::set<const void*> guarded;

 protected:
  ~Capture() = default;
};

inline bool is_capturing() { return Capture::active() != nullptr; }

inline void note_host_access(const Tensor& x, const char* reader) {
  if (Capture* const capture = Capture::active()) capture->on_host_access(x, reader);
}

/// Throws under a capture. It is for a call whose C++ result or effect differs from run to run.
void refuse_capture(const char* name, const char* remedy);

/// Until the end of the scope, this thread's kernels run at once.
class CapturePause : ScopedValue<kernels::CallSink*> {
 public:
  CapturePause() : ScopedValue(kernels::CallSink::innermost, nullptr) {}
};

/// Until the end of the scope, the op of that name may read on the host what comes from captured tensors alone, as a
/// graph's constants do. A plan then holds only until those are written to.
class FixedReads : ScopedValue<const char*> {
 public:
  explicit FixedReads(const char* name) : ScopedValue(op, name) {}

  static inline thread_local constinit const char* op = nullptr;
};

/// Runs `step` on these tensors, or under a capture leaves it to the plan.
void run_host_step(HostStep step, const HostStep::Tensors& written, const HostStep::Tensors& read = {});

/// It changes with any module's mode, with what is frozen, and with the hooks. A plan is valid only for the value at
/// which it was captured.
inline constinit std::atomic<uint64_t> settings_stamp = 0;

/// Call it when a setting of `object` is turned on or off. Turning it back restores the stamp, so a loop that trains
/// and evaluates by turns keeps both plans.
void stamp_setting(const void* object, bool on);

}  // namespace subgrad::detail
