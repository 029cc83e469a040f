#pragma once

#include <subgrad/core/base/dtype.hpp>
#include <subgrad/core/base/scoped_value.hpp>

namespace subgrad {
namespace detail {

inline thread_local constinit DType autocast_target = DType::float32;

}  // namespace detail

/// The dtype of the innermost `Autocast` on this thread; float32 outside any.
inline DType autocast_dtype() { return detail::autocast_target; }

/// Mixed precision on this thread until the end of the scope. `matmul`, `linear`, convolutions and `attention` cast
/// their inputs to `dtype`, and sums, norms, softmax and losses give float32. Parameters stay as they are.
class Autocast {
 public:
  /// `dtype` is bfloat16 or float16, or float32, which turns it off.
  [[nodiscard]] explicit Autocast(DType dtype);

 private:
  detail::ScopedValue<DType> target_;
};

}  // namespace subgrad
