#include <subgrad/core/kernels/cpu/index/gather.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// `Vectors` vectors of totals stay in registers while the rows go by.
template <int Vectors>
void add_strip(float* target, const float* const* rows, int64_t count, int64_t col) {
  Batch<double> totals[Vectors];
  for (int v = 0; v < Vectors; ++v) totals[v] = load_as<double>(target + col + v * lanes<double>);
  for (int64_t row = 0; row < count; ++row) {
    for (int v = 0; v < Vectors; ++v) totals[v] += load_as<double>(rows[row] + col + v * lanes<double>);
  }
  for (int v = 0; v < Vectors; ++v) store_as(target + col + v * lanes<double>, totals[v]);
}

[[gnu::flatten]] void add_rows(float* target, const float* const* rows, int64_t count, int64_t cols) {
  int64_t col = 0;
  // One addition has the same bits in float32.
  for (; count == 1 && col + lanes<float> <= cols; col += lanes<float>)
    store(target + col, load(target + col) + load(rows[0] + col));
  for (; col + 8 * lanes<double> <= cols; col += 8 * lanes<double>) add_strip<8>(target, rows, count, col);
  for (; col + lanes<double> <= cols; col += lanes<double>) add_strip<1>(target, rows, count, col);
  for (; col < cols; ++col) {
    double total = target[col];
    for (int64_t row = 0; row < count; ++row) total += rows[row][col];
    target[col] = static_cast<float>(total);
  }
}

}  // namespace

template <>
AddRowsLoop add_rows_loop<this_isa>() {
  return add_rows;
}

}  // namespace subgrad::detail::kernels::cpu
