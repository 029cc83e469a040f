#pragma once

// A product of bfloat16 pairs on AMX's eight tile registers, each of 16 rows of 16 words. `Unit` has the instructions,
// so that a test can put a model in their place.

#include <subgrad/core/kernels/cpu/linalg/gemm_loops.hpp>

namespace subgrad::detail::kernels::cpu {

inline constexpr int64_t amx_side = 16;

/// Registers 0 to 3 hold up to 2 x 2 tiles of sums; 4 and 5 hold rows of `a`, and 6 and 7 columns of `b`.
template <class Unit, bool Tall, bool Wide>
void sum_amx_tiles(Unit& unit, const PanelGemm& p, const float* a, const float* b, float* sums) {
  constexpr int64_t pitch = 2 * amx_side;
  unit.template zero<0>();
  if (Wide) unit.template zero<1>();
  if (Tall) unit.template zero<2>();
  if (Tall && Wide) unit.template zero<3>();
  for (int64_t word = 0; word < p.depth; word += amx_side, a += amx_side, b += amx_side * p.b_pitch) {
    unit.template load<4>(a, p.a_row_step);
    unit.template load<6>(b, p.b_pitch);
    unit.template multiply<0, 4, 6>();
    if (Wide) unit.template load<7>(b + amx_side, p.b_pitch);
    if (Wide) unit.template multiply<1, 4, 7>();
    if (Tall) unit.template load<5>(a + amx_side * p.a_row_step, p.a_row_step);
    if (Tall) unit.template multiply<2, 5, 6>();
    if (Tall && Wide) unit.template multiply<3, 5, 7>();
  }
  unit.template store<0>(sums, pitch);
  if (Wide) unit.template store<1>(sums + amx_side, pitch);
  if (Tall) unit.template store<2>(sums + amx_side * pitch, pitch);
  if (Tall && Wide) unit.template store<3>(sums + amx_side * pitch + amx_side, pitch);
}

template <class Unit>
void multiply_on_amx(const PanelGemm& p) {
  constexpr int64_t side = 2 * amx_side;
  Unit unit;
  alignas(64) float sums[side * side];
  for (int64_t row = 0; row < p.rows; row += side) {
    const int64_t rows = p.rows - row < side ? p.rows - row : side;
    const float* const a = static_cast<const float*>(p.a) + row * p.a_row_step;
    const auto* b = static_cast<const float*>(p.b);
    for (int64_t col = 0; col < p.cols; col += side, b += p.b_panel_step) {
      const int64_t cols = p.cols - col < side ? p.cols - col : side;
      const bool wide = cols > amx_side;
      if (rows > amx_side) {
        (wide ? sum_amx_tiles<Unit, true, true> : sum_amx_tiles<Unit, true, false>)(unit, p, a, b, sums);
      } else {
        (wide ? sum_amx_tiles<Unit, false, true> : sum_amx_tiles<Unit, false, false>)(unit, p, a, b, sums);
      }
      for (int64_t r = 0; r < rows; ++r) {
        float* const out = static_cast<float*>(p.out) + (row + r) * p.out_pitch + col;
        float* const own = sums + r * side;
        if (p.addend != nullptr) {
          const float* const addend = static_cast<const float*>(p.addend) + (row + r) * p.addend_pitch + col;
          for (int64_t c = 0; c < cols; ++c) own[c] += addend[c];
        }
        cols == side ? __builtin_memcpy(out, own, sizeof(float) * side)
                     : __builtin_memcpy(out, own, sizeof(float) * cols);
      }
    }
  }
}

/// `pairs`, with AMX in place of its multiplier.
template <class Unit>
GemmLoops with_amx(GemmLoops pairs) {
  pairs.lanes = pairs.granule = amx_side;
  pairs.panel_cols = 2 * amx_side;
  pairs.multiply = multiply_on_amx<Unit>;
  return pairs;
}

}  // namespace subgrad::detail::kernels::cpu
