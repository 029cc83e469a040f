#pragma once

#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/shape/copies.hpp>

namespace subgrad::detail {

/// For a composed op whose work is done on the host, and often in a wider dtype. The moves there and back go on the
/// tape, so the rules in between run there too, and their gradients are rounded once.
class HostWork {
 public:
  /// Opened inside the op. It refuses inputs that are not floating.
  explicit HostWork(InputList inputs, bool keeps_float32 = false) {
    for (const Tensor& x : inputs) {
      if (&x != &inputs.begin()->get() && !x.defined()) continue;
      require_floating(x);
      dtype_ = promote(dtype_, x.dtype());
    }
    work_ = keeps_float32 ? compute_dtype(dtype_) : DType::float64;
  }

  /// The dtype of the op's results.
  DType dtype() const { return dtype_; }

  Tensor in(const Tensor& x) const { return x.defined() ? cast(to(x, Device()), work_) : x; }
  Tensor out(const Tensor& y) const { return to(contiguous(cast(y, dtype_)), device_); }

 private:
  DType dtype_ = DType::boolean;
  DType work_;
  Device device_ = current_device;
  DefaultDevice host_{Device()};
};

}  // namespace subgrad::detail
