#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/reduce/band_index.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// `read(at, mask)` gives the elements from `at` on.
template <class F, class T, class Read>
void index_band(const BandBlock block, int64_t band, int64_t pitch, const Read& read) {
  using B = Batch<T>;
  auto* const extremes = static_cast<T*>(block.extremes);
  auto* const bands = static_cast<T*>(block.bands);
  const B here(static_cast<T>(band));
  each_vector<T>(block.cols, [&](int64_t col, Mask<T> mask) {
    B best =
        fold_column<F, band_rows>(band * band_rows * pitch + col, pitch, [&](int64_t at) { return read(at, mask); });
    B where = here;
    if (band > 0) {
      const B before = mask.load(extremes + col);
      where = xsimd::select(best == before, B(T{several_bands}), mask.load(bands + col));
      where = xsimd::select(std::is_same_v<F, Max> ? best > before : best < before, here, where);
      best = F::combine(best, before);
    }
    mask.store(extremes + col, best);
    mask.store(bands + col, where);
  });
}

/// The last band, where the block ends in the middle of it.
template <class F, class T>
[[gnu::noinline, gnu::flatten]] void index_ragged_band(const BandBlock& block, int64_t band, int64_t pitch) {
  index_band<F, T>(block, band, pitch, [x = static_cast<const T*>(block.x), count = block.count](int64_t at, Mask<T>) {
    const Batch<T> neutral(F::template neutral<T>);
    if (at >= count) return neutral;
    const auto inside = Mask<T>::first(count - at);
    return inside.select(inside.load(x + at), neutral);
  });
}

template <class F, class T>
[[gnu::flatten]] void index_bands(const BandBlock* blocks, int64_t count, int64_t pitch) {
  for (int64_t band = 0, unfinished = count; unfinished > 0; ++band) {
    unfinished = 0;
    for (const BandBlock* block = blocks; block < blocks + count; ++block) {
      const int64_t left = block->count - band * band_rows * pitch;
      if (left >= (band_rows - 1) * pitch + block->cols) {
        ++unfinished;
        index_band<F, T>(*block, band, pitch,
                         [x = static_cast<const T*>(block->x)](int64_t at, Mask<T> mask) { return mask.load(x + at); });
      } else if (left > 0) {
        index_ragged_band<F, T>(*block, band, pitch);
      }
    }
  }
}

}  // namespace

template <>
BandLoop band_loop<this_isa>(Fold fold, DType compute) {
  return visit_float(compute,
                     [&]<class T>(T) { return fold == Fold::min ? index_bands<Min, T> : index_bands<Max, T>; });
}

}  // namespace subgrad::detail::kernels::cpu
