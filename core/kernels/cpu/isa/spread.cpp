#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/isa/permutation.hpp>
#include <subgrad/core/kernels/cpu/memory/spread.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// Rows so short that a vector holds several, as in [n, 3] * [n, 1]. Returns how many it wrote.
template <class T>
int64_t spread_packed_rows(T* out, const T* values, int64_t rows, int cols) {
  const int per_vector = static_cast<int>(lanes<T>) / cols;
  // The quotient by way of a product, which is exact for numbers this small.
  const Permutation<T> repeat([inverse = 255 / cols + 1](int lane) { return lane * inverse >> 8; });
  int64_t row = 0;
  for (; row + lanes<T> <= rows; row += per_vector) store(out + row * cols, repeat(load(values + row)));
  return row;
}

/// A short run that each row repeats, as in [n, 4, 3] * [n, 1, 3]. Each copy overwrites the excess of the one before.
template <class T>
[[gnu::flatten]] void spread_runs(const Spread s) {
  T* const out = static_cast<T*>(s.out);
  const T* const end = out + s.rows * s.cols;
  const auto run = Mask<T>::first(s.period);
  const bool packs = permutes_natively && 2 * s.period <= lanes<T>;
  const Permutation<T> repeat([period = static_cast<int>(s.period)](int lane) { return lane % period; });
  const int64_t stride = packs ? lanes<T> / s.period * s.period : s.period;
  for (int64_t row = 0; row < s.rows; ++row) {
    const T* const values = static_cast<const T*>(s.values) + row * s.step;
    const Batch<T> head = packs ? repeat(run.load(values)) : run.load(values);
    for (T* at = out + row * s.cols; at < out + (row + 1) * s.cols; at += stride) {
      store_before(at, head, end);
      for (int64_t col = lanes<T>; col < s.period; col += lanes<T>) {
        store_before(at + col, Mask<T>::first(s.period - col).load(values + col), end);
      }
    }
  }
}

/// A row's last vector runs on into the next row, which then overwrites it.
template <class T>
[[gnu::flatten]] void spread(const Spread s) {
  T* const out = static_cast<T*>(s.out);
  const auto* const values = static_cast<const T*>(s.values);
  const T* const end = out + s.rows * s.cols;
  const bool packs = permutes_natively && s.step == 1 && 2 * s.cols <= lanes<T>;
  for (int64_t row = packs ? spread_packed_rows(out, values, s.rows, static_cast<int>(s.cols)) : 0; row < s.rows;
       ++row) {
    T bits;
    std::memcpy(&bits, values + row * s.step, sizeof(T));
    T* const first = out + row * s.cols;
    int64_t col = 0;
    for (; col + lanes<T> < s.cols; col += lanes<T>) store(first + col, Batch<T>(bits));
    store_before(first + col, Batch<T>(bits), end);
  }
}

}  // namespace

template <>
void spread_on<this_isa>(const Spread& s) {
  if (s.period > 1) return s.item_bytes == 4 ? spread_runs<int32_t>(s) : spread_runs<int64_t>(s);
  s.item_bytes == 4 ? spread<int32_t>(s) : spread<int64_t>(s);
}

}  // namespace subgrad::detail::kernels::cpu
