#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/isa/multipliers.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_loops.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

// A tile of the result stays in registers for the whole depth: 24 of 32, or 12 of 16.
constexpr int tile_rows = 6;
constexpr int tile_vectors = this_isa == Isa::avx512 || this_isa == Isa::neon ? 4 : 2;

template <class T>
void pack(void* panels, int64_t width, int64_t panel_step, const void* source, int64_t pitch, int64_t rows,
          int64_t cols) {
  if (cols < lanes<T>) {
    const auto inside = Mask<T>::first(cols);
    for (int64_t row = 0; row < rows; ++row) {
      store(static_cast<T*>(panels) + row * width, inside.load(static_cast<const T*>(source) + row * pitch));
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    T* out = static_cast<T*>(panels) + row * width;
    for (int64_t first = 0; first < cols; first += width, out += panel_step) {
      const T* const x = static_cast<const T*>(source) + row * pitch + first;
      each_vector<T>(least(width, cols - first), [&](int64_t col, Mask<T> mask) {
        __builtin_prefetch(x + 8 * pitch + col, 0, 2);  // the processor does not foresee short runs that lie far apart
        store(out + col, mask.load(x + col));
      });
    }
  }
}

void interleave(void* words, const void* first, const void* second, int64_t count) {
  auto* __restrict out = static_cast<uint32_t*>(words);
  const auto* __restrict low = static_cast<const uint16_t*>(first);
  const auto* __restrict high = static_cast<const uint16_t*>(second);
  for (int64_t i = 0; i < count; ++i) out[i] = low[i] | uint32_t{high[i]} << 16U;
}

/// A word in every lane. It is read as bytes, since a pair may lie at any even address.
template <class T>
Batch<T> broadcast(const T* word) {
  T value;
  std::memcpy(&value, static_cast<const void*>(word), sizeof(T));
  return Batch<T>(value);
}

struct Place {
  int64_t row;
  int64_t col;
  int64_t rows;
  int64_t cols;
};

/// One tile of the result. With an odd number of rows, the last is computed twice.
template <class M, int Rows, int Vectors>
[[gnu::noinline, gnu::flatten]] void tile(const PanelGemm& p, const typename M::Stored* b, const Place& place) {
  using T = typename M::Word;
  const auto [first_row, first_col, rows, cols] = place;
  const int64_t out_pitch = p.out_pitch;
  T* const out = static_cast<T*>(p.out) + first_row * out_pitch + first_col;
  // A shallow tile is done before memory could answer.
  const int64_t rows_ahead = p.depth <= 160 && p.cols <= 512 ? 2 * Rows : 0;
  const T* a_rows[Rows];
  Batch<T> sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
    const int64_t row = r < Rows - 1 ? r : rows - 1;
    a_rows[r] = static_cast<const T*>(p.a) + (first_row + row) * p.a_row_step;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = Batch<T>(T{0});
      __builtin_prefetch(out + (row + rows_ahead) * out_pitch + v * lanes<T>, 1);
    }
  }

  const int64_t a_step = p.a_depth_step;
  const int64_t b_step = p.b_pitch;
  const auto add_step = [&](int64_t at) {
    Batch<T> across[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) across[v] = load_widened(b + v * lanes<T>);
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const Batch<T> factor = broadcast(a_rows[r] + at);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[r][v] = M::add_products(sums[r][v], factor, across[v]);
    }
    b += b_step;
  };
  int64_t left = p.depth;
  int64_t at = 0;
  // With few tiles to a strip, the first fetches the next strip, whose short runs the processor does not foresee.
  constexpr int64_t line = 64 / sizeof(T);
  const int64_t below = Rows * p.a_row_step;
  const bool fetches = first_col == 0 && a_step == 1 && p.cols <= 12 * lanes<T> && p.rows > 96;
  for (; fetches && left >= line; left -= line) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) __builtin_prefetch(a_rows[r] + at + below, 0, 2);
#pragma GCC unroll 2
    for (const int64_t stop = at + line; at < stop; ++at) add_step(at);
  }
#pragma GCC unroll 2
  for (; left > 0; --left, at += a_step) add_step(at);

  const auto* const addend = static_cast<const T*>(p.addend);
  const int64_t addend_pitch = p.addend_pitch;
  const int64_t tail = cols - (Vectors - 1) * lanes<T>;
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
    if (r == Rows - 1 && rows < Rows) break;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      T* const to = out + r * out_pitch + v * lanes<T>;
      const int64_t from = (first_row + r) * addend_pitch + first_col + v * lanes<T>;
      if (v < Vectors - 1 || tail == lanes<T>) {
        store(to, addend != nullptr ? sums[r][v] + load(addend + from) : sums[r][v]);
      } else {
        store_partial(to, addend != nullptr ? sums[r][v] + load_partial(addend + from, tail) : sums[r][v], tail);
      }
    }
  }
}

template <class M, int Vectors = tile_vectors>
void fitting_tile(const PanelGemm& p, const typename M::Stored* b, const Place& place) {
  if constexpr (Vectors > 1) {
    if (place.cols <= (Vectors - 1) * lanes<typename M::Word>) return fitting_tile<M, Vectors - 1>(p, b, place);
  }
  if (place.rows > 4) return tile<M, tile_rows, Vectors>(p, b, place);
  place.rows > 2 ? tile<M, 4, Vectors>(p, b, place) : tile<M, 2, Vectors>(p, b, place);
}

/// A strip of `a` stays in the first-level cache while the panels of `b` stream past it.
template <class M>
void multiply(const PanelGemm& p) {
  constexpr int64_t width = tile_vectors * lanes<typename M::Word>;
  for (int64_t row = 0, rows = 0; row < p.rows; row += rows) {
    rows = p.rows - row == 8 ? 4 : least(tile_rows, p.rows - row);  // two rows alone would wait on their own sums
    const auto* b = static_cast<const typename M::Stored*>(p.b);
    for (int64_t col = 0; col < p.cols; col += width, b += p.b_panel_step) {
      fitting_tile<M>(p, b, {row, col, rows, least(width, p.cols - col)});
    }
  }
}

template <class M>
GemmLoops loops_of(DType operands) {
  using T = typename M::Word;
  return {.sums = dtype_of<T>,
          .operands = operands,
          .lanes = lanes<T>,
          .panel_cols = tile_vectors * lanes<T>,
          .block_bytes = this_isa == Isa::avx512 ? 512 << 10 : 256 << 10,
          .pack = pack<T>,
          .interleave = interleave,
          .multiply = multiply<M>};
}

}  // namespace

template <>
GemmLoops gemm_loops<this_isa>(Multiplier multiplier) {
  // clang-format off
  switch (multiplier) {
    case Multiplier::float32: return loops_of<Floats<float>>(DType::float32);
    case Multiplier::float64: return loops_of<Floats<double>>(DType::float64);
    case Multiplier::float32_by_bfloat16: return loops_of<Floats<BFloat16>>(DType::float32);
    case Multiplier::float32_by_float16: return loops_of<Floats<Float16>>(DType::float32);
    case Multiplier::int16_pairs: return loops_of<Int16Pairs>(DType::int16);
    case Multiplier::int16_pairs_vnni: return loops_of<VnniPairs>(DType::int16);
    case Multiplier::bfloat16_pairs:
    case Multiplier::bfloat16_amx: break;
  }
  // clang-format on
  const GemmLoops pairs = loops_of<BFloat16Pairs>(DType::bfloat16);
#ifdef __AVX512F__
  if (multiplier == Multiplier::bfloat16_amx) return with_amx<Amx>(pairs);
#endif
  return pairs;
}

}  // namespace subgrad::detail::kernels::cpu
