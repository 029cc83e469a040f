#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/shape.hpp>

#include <limits>

namespace subgrad {

using detail::fail;

std::ostream& operator<<(std::ostream& out, const Ints& values) {
  std::string list = "[";
  for (size_t i = 0; i < values.size(); ++i) list += (i > 0 ? ", " : "") + std::to_string(values[i]);
  return out << list + "]";
}

int64_t numel(const Shape& shape) {
  if (std::ssize(shape) > max_rank) fail<ShapeError>("rank ", shape.size(), " is above the limit of ", max_rank);
  // Sizes next to a zero still have to fit, since the strides are their products; so does the size in bytes.
  constexpr int64_t limit = std::numeric_limits<int64_t>::max() / 16;
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail<ShapeError>("shape ", shape, " has a negative size");
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, size, &product) || product > limit) {
      fail<ShapeError>("shape ", shape, " overflows: a tensor has at most ", limit, " elements");
    }
  }
  return empty ? 0 : product;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  const size_t lead = result.size() - shorter.size();
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[lead + i];
    if (size == 1) {
      size = shorter[i];
    } else if (shorter[i] != 1 && shorter[i] != size) {
      fail<ShapeError>("shapes ", a, " and ", b, " do not broadcast: at axis -", shorter.size() - i,
                       " the sizes must be equal, or one of them 1");
    }
  }
  return result;
}

}  // namespace subgrad
