#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/isa/square.hpp>
#include <subgrad/core/kernels/cpu/memory/transpose.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// A square of which only `rows` by `cols` is read, and `cols` by `width` written.
template <class T>
[[gnu::noinline, gnu::flatten]] void edge_square(T* out, const T* x, const Transposition& t, int64_t rows, int64_t cols,
                                                 int64_t width) {
  Batch<T> square[lanes<T>];
#pragma GCC unroll 16
  for (int i = 0; i < lanes<T>; ++i) square[i] = i < rows ? load_partial(x + i * t.pitch, cols) : Batch<T>(T{0});
  transpose_square(square);
#pragma GCC unroll 16
  for (int i = 0; i < lanes<T>; ++i) {
    if (i < cols) store_partial(out + i * t.out_pitch, square[i], width);
  }
}

template <class T>
[[gnu::flatten]] void transpose_as(const Transposition& t) {
  const int64_t pitch = t.pitch;
  const int64_t out_pitch = t.out_pitch;
  for (int64_t row = 0; row < t.rows; row += lanes<T>) {
    const int64_t rows = least(lanes<T>, t.rows - row);
    for (int64_t col = 0; col < t.cols; col += lanes<T>) {
      T* const out = static_cast<T*>(t.out) + col * out_pitch + row;
      const T* const x = static_cast<const T*>(t.x) + row * pitch + col;
      if (rows < lanes<T> || t.cols - col < lanes<T>) {
        edge_square(out, x, t, rows, least(lanes<T>, t.cols - col), t.padded ? lanes<T> : rows);
        continue;
      }
      Batch<T> square[lanes<T>];
#pragma GCC unroll 16
      for (int i = 0; i < lanes<T>; ++i) square[i] = load(x + i * pitch);
      transpose_square(square);
#pragma GCC unroll 16
      for (int i = 0; i < lanes<T>; ++i) store(out + i * out_pitch, square[i]);
    }
  }
}

}  // namespace

template <>
void transpose_on<this_isa>(const Transposition& t) {
  t.item_bytes == 4 ? transpose_as<float>(t) : transpose_as<double>(t);
}

}  // namespace subgrad::detail::kernels::cpu
