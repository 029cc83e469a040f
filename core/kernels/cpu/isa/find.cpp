#include <subgrad/core/kernels/cpu/isa/simd.hpp>
#include <subgrad/core/kernels/cpu/reduce/find.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
bool is_hit(T value, T extreme) {
  return (value == extreme) | (value != value);
}

template <class T>
int64_t find_in_row(const T* x, T extreme, int64_t length) {
  int64_t i = 0;
  for (; i + lanes<T> < length; i += lanes<T>) {
    const Batch<T> values = load(x + i);
    // xsimd 8.1's `!=` is false for a NaN on AVX.
    if (xsimd::any((values == Batch<T>(extreme)) | ~(values == values))) break;
  }
  // From the far end and without a branch, which would be mispredicted once a row.
  int64_t found = i;
  for (int64_t j = least(i + lanes<T>, length); j-- > i;) found = is_hit(x[j], extreme) ? j : found;
  return found;
}

template <class T>
void find(int64_t* out, const void* source, const void* wanted, int64_t planes, int64_t length, int64_t cols,
          int64_t pitch) {
  const auto* x = static_cast<const T*>(source);
  const auto* extremes = static_cast<const T*>(wanted);
  for (int64_t plane = 0; plane < planes; ++plane, x += length * pitch, extremes += pitch, out += pitch) {
    if (pitch == 1) {
      *out = find_in_row(x, *extremes, length);
      continue;
    }
    for (int64_t col = 0; col < cols; ++col) out[col] = 0;
    for (int64_t row = length; row-- > 0;) {
      for (int64_t col = 0; col < cols; ++col) out[col] = is_hit(x[row * pitch + col], extremes[col]) ? row : out[col];
    }
  }
}

}  // namespace

template <>
FindLoop find_loop<this_isa>(DType compute) {
  return visit_compute(compute, []<class T>(T) -> FindLoop { return find<T>; });
}

}  // namespace subgrad::detail::kernels::cpu
