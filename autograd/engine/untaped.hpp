#pragma once

// A user's function may leave the tape, and then the derivative of its ops is not that of the function.

#include <subgrad/autograd/list_function.hpp>
#include <subgrad/core/base/scoped_value.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>

#include <optional>
#include <vector>

namespace subgrad::detail {

/// For as long as it lives, lists the tracked tensors whose values this thread takes in a way that no gradient can
/// follow. `detach` is meant to do that, so it does not count.
class UntapedUse final : TraceWatch {
 public:
  const std::vector<Tensor>& tensors() const { return tensors_; }

 private:
  void note(const Tensor& x) {
    if (is_tracked(x)) tensors_.push_back(x);
  }
  void on_read(const Tensor& x, const char* /*reader*/) override { note(x); }
  void on_write(const Tensor& /*target*/, const Tensor* source) override {
    note(source != nullptr ? *source : Tensor());
  }
  void on_sweep() override {}
  void on_variable(const Tensor& values, const Tensor& /*leaf*/) override { note(values); }
  void on_grad(const Tensor& y, const Tensor& /*x*/, const Tensor& grad_output, const Tensor& gradient) override {
    if (gradient.requires_grad()) return;
    note(y);
    note(grad_output);
  }
  bool has_free_axes() const override { return false; }

  std::vector<Tensor> tensors_;
  ScopedValue<TraceWatch*> watching_{active, this};
};

/// Calls `f` again with its ops recorded, and takes `upstream` from one of its outputs back to the inputs. That output
/// had the values `expected`. It gives nothing if `f` leaves the tape, or if a tracked output comes out otherwise.
std::optional<std::vector<Tensor>> through_ops(const ListFunction& f, std::vector<Tensor> inputs, size_t output,
                                               const Tensor& expected, const Tensor& upstream);

}  // namespace subgrad::detail
