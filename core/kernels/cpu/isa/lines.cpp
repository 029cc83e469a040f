#include <subgrad/core/kernels/cpu/isa/square.hpp>
#include <subgrad/core/kernels/cpu/memory/lines.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

constexpr int side = lanes<double>;

/// `side` elements of as many lines, which are `pitch` apart, and the rows of the tile, which are `step` apart.
template <class T, bool Writes>
void move_square(double* rows, int64_t step, T* lines, int64_t pitch) {
  Batch<double> square[side];
#pragma GCC unroll 8
  for (int i = 0; i < side; ++i) square[i] = Writes ? load(rows + i * step) : load_as<double>(lines + i * pitch);
  transpose_square(square);
#pragma GCC unroll 8
  for (int i = 0; i < side; ++i) Writes ? store_as(lines + i * pitch, square[i]) : store(rows + i * step, square[i]);
}

template <class T, bool Writes>
void move_run(double* __restrict dense, int64_t dense_step, T* __restrict run, int64_t run_step, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (Writes) {
      run[i * run_step] = static_cast<T>(dense[i * dense_step]);
    } else {
      dense[i * dense_step] = run[i * run_step];
    }
  }
}

template <class T, bool Writes>
[[gnu::flatten]] void move_lines(const Tile& dense, const Tile& lines) {
  const int64_t steps = lines.rows;
  const int64_t width = lines.cols;
  const int64_t pitch = lines.col_stride;
  // Backward lines are taken in the order of memory, and the tile from its last row up.
  const bool reverse = lines.row_stride < 0;
  T* const first = reinterpret_cast<T*>(lines.data) - (reverse ? steps - 1 : 0);
  double* const rows = reinterpret_cast<double*>(dense.data) + (reverse ? (steps - 1) * width : 0);
  const int64_t step = reverse ? -width : width;
  if (step == 1) return move_run<T, Writes>(rows, 1, first, 1, steps);
  if (step == -1) return move_run<T, Writes>(rows, -1, first, 1, steps);

  const int64_t whole_lines = width / side * side;
  const int64_t whole_steps = steps / side * side;
  for (int64_t line = 0; line < whole_lines; line += side) {
    for (int64_t at = 0; at < whole_steps; at += side) {
      move_square<T, Writes>(rows + at * step + line, step, first + line * pitch + at, pitch);
    }
  }
  for (int64_t at = whole_steps; at < steps; ++at)
    move_run<T, Writes>(rows + at * step, 1, first + at, pitch, whole_lines);
  for (int64_t line = whole_lines; line < width; ++line)
    move_run<T, Writes>(rows + line, step, first + line * pitch, 1, steps);
}

}  // namespace

template <>
LineLoop line_loop<this_isa>(DType dtype, bool writes) {
  return visit_float(dtype, [&]<class T>(T) { return writes ? move_lines<T, true> : move_lines<T, false>; });
}

}  // namespace subgrad::detail::kernels::cpu
