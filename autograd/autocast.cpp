#include <subgrad/autograd/autocast.hpp>
#include <subgrad/core/base/fail.hpp>

namespace subgrad {

Autocast::Autocast(DType dtype) : target_(detail::autocast_target, dtype) {
  if (detail::compute_dtype(dtype) != DType::float32)
    throw DTypeError(detail::text("Autocast: the dtype must be bfloat16, float16 or float32, not ", dtype));
}

}  // namespace subgrad
