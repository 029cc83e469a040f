#pragma once

// What a trace must know beyond the calls of ops: each other way in which a value can leave a tensor or get into one.

#include <subgrad/core/base/scoped_value.hpp>
#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// It refuses, by throwing, what a graph could not repeat.
class TraceWatch {
 public:
  /// Before the elements of `x` are read by `reader`.
  virtual void on_read(const Tensor& x, const char* reader) = 0;
  /// Before `target` is written in place. `source` is null unless the values are a tensor's.
  virtual void on_write(const Tensor& target, const Tensor* source) = 0;
  /// Before a tape is swept by anything but `grad`.
  virtual void on_sweep() = 0;
  /// After `variable(values)`.
  virtual void on_variable(const Tensor& values, const Tensor& leaf) = 0;
  /// After `grad`, for each of its inputs. `grad_output` may be undefined.
  virtual void on_grad(const Tensor& y, const Tensor& x, const Tensor& grad_output, const Tensor& gradient) = 0;

  virtual bool has_free_axes() const = 0;

  /// Null outside a trace, and while it is paused.
  static inline thread_local constinit TraceWatch* active = nullptr;

 protected:
  ~TraceWatch() = default;
};

/// Until the end of the scope, no trace sees what this thread does. Each op pauses it, since the op's own doings are
/// repeated when its step runs.
class TracePause : ScopedValue<TraceWatch*> {
 public:
  TracePause() : ScopedValue(TraceWatch::active, nullptr) {}
};

}  // namespace subgrad::detail
