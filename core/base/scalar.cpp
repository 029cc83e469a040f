#include <subgrad/core/base/scalar.hpp>

#include <cmath>
#include <ostream>

namespace subgrad {

bool Scalar::fits(DType dtype) const {
  if (is_floating(dtype)) return true;
  if (is_floating(dtype_) && !(real_ == std::trunc(real_) && real_ >= -0x1p63 && real_ < 0x1p63)) return false;
  return detail::visit_dtype(dtype, [&]<class T>(T) { return detail::convert<int64_t>(as<T>()) == as<int64_t>(); });
}

std::ostream& operator<<(std::ostream& out, const Scalar& value) {
  return is_floating(value.dtype()) ? out << value.as<double>() : out << value.as<int64_t>();
}

}  // namespace subgrad
