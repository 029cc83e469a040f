#include <algorithm>
#include <cmath>

#include "support/values.hpp"

namespace subgrad::test {
namespace {

struct FloatFormat {
  int fraction_bits;
  int max_exponent;
};

FloatFormat format_of(DType dtype) {
  constexpr FloatFormat formats[] = {{10, 15}, {7, 127}, {23, 127}, {52, 1023}};
  return formats[static_cast<int>(dtype) - static_cast<int>(DType::float16)];
}

}  // namespace

std::vector<int64_t> offsets_of(const Shape& shape, const Strides& strides) {
  std::vector<int64_t> offsets(numel(shape));
  int64_t done = 1;
  for (size_t axis = shape.size(); axis-- > 0 && !offsets.empty(); done *= shape[axis]) {
    const int64_t stride = strides[axis];
    for (int64_t i = done, end = done * shape[axis]; i < end; ++i) offsets[i] = offsets[i - done] + stride;
  }
  return offsets;
}

Strides dense_strides(const Shape& shape) {
  Strides strides = Strides::filled(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Strides repeating_strides(const Shape& shape, const Strides& strides, size_t rank) {
  Strides result = Strides::filled(rank, 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) result[rank - shape.size() + axis] = strides[axis];
  }
  return result;
}

Reals values_of(const Tensor& x) { return values_of(x, x.shape()); }

Reals values_of(const Tensor& x, const Shape& shape) {
  const std::vector<int64_t> offsets = offsets_of(shape, repeating_strides(x.shape(), x.strides(), shape.size()));
  Reals values(offsets.size());
  detail::visit_dtype(x.dtype(), [&]<class T>(T) {
    const T* data = x.data<T>();
    for (size_t i = 0; i < offsets.size(); ++i) values[i] = data[offsets[i]];
  });
  return values;
}

Tensor tensor_of(const Reals& values, const Shape& shape, DType dtype) {
  return detail::visit_dtype(dtype, [&]<class T>(T) {
    std::vector<detail::Stored<T>> elements(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if constexpr (detail::HalfType<T>) {
        elements[i] = T(static_cast<double>(values[i]));
      } else if constexpr (is_integer(dtype_of<T>)) {
        elements[i] = static_cast<T>(static_cast<int64_t>(values[i]));
      } else {
        elements[i] = static_cast<T>(values[i]);
      }
    }
    return detail::tensor_from(elements.data(), elements.size(), dtype, shape);
  });
}

Real highest(DType dtype) {
  if (is_floating(dtype)) {
    const FloatFormat format = format_of(dtype);
    return std::ldexp(2 - std::ldexp(1.0, -format.fraction_bits), format.max_exponent);
  }
  if (dtype == DType::boolean) return 1;
  return dtype == DType::uint8 ? 255 : std::ldexp(Real{1}, static_cast<int>(8 * item_size(dtype) - 1)) - 1;
}

Real lowest(DType dtype) {
  if (dtype == DType::boolean || dtype == DType::uint8) return 0;
  return is_floating(dtype) ? -highest(dtype) : -highest(dtype) - 1;
}

double ulp(double value, DType dtype) {
  const FloatFormat format = format_of(dtype);
  return std::ldexp(1.0,
                    std::clamp(std::ilogb(value), 1 - format.max_exponent, format.max_exponent) - format.fraction_bits);
}

}  // namespace subgrad::test
