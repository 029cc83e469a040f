#pragma once

// A `Fusion` on the CPU. It needs no compiler: the vector loops of the single functions run one after another on a
// tile, and hand their values on in buffers that stay in the first-level cache.

#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/kernels/cpu/fusion/tiling.hpp>
#include <subgrad/core/kernels/cpu/fusion/totals.hpp>

namespace subgrad::detail::kernels::cpu {

/// One pass over a tile. It names its operands by their places: the arrays, the constants, and then the buffers.
struct Pass {
  enum class Kind : uint8_t { map, convert, copy, gather, scatter, stream, fold, prefetch };
  /// How many elements it makes: those of the tile, those rounded up to a vector, or one that stands for all.
  enum class Extent : uint8_t { exact, padded, single };

  Kind kind;
  Extent extent = Extent::exact;
  DType dtype = {};
  std::array<bool, max_map_inputs> repeated = {};
  int32_t out = 0;
  std::array<int32_t, max_map_inputs> in = {};
  MapLoop loop = nullptr;
  ConvertLoop convert = nullptr;
};

/// The passes that compute a fusion, and the buffers that they need.
struct Schedule {
  /// These depend on no row, so they run once for many tiles.
  std::vector<Pass> prologue;
  std::vector<Pass> body;
  std::vector<uint64_t> constants;
  /// The size of an element of each buffer.
  std::vector<int64_t> buffers;

  Schedule(const Fusion& fusion, const Tiling& tiling);
};

class Routine {
 public:
  using Arrays = std::span<const Array>;

  Routine(const Fusion& fusion, Arrays outputs, Arrays inputs);

  void run(Arrays outputs, Arrays inputs) const;
  /// Only that part of an epilogue's matrices, on this thread.
  void run_part(Arrays outputs, Arrays inputs, Interval rows, Interval cols) const;

 private:
  class Runner;
  /// In bytes, to the next row and column of an array, or of the totals that stand for it.
  struct Step {
    int64_t down;
    int64_t across;
  };

  Tiling tiling_;
  Schedule schedule_;
  /// For each output that is a fold, in order.
  std::vector<Totals> totals_;
  /// Where each buffer starts, and then the size of all.
  std::vector<int64_t> offsets_;
  std::vector<Step> steps_;
  int64_t totals_bytes_ = 0;
  bool pads_ = false;
  /// Whether the tiles of a column come one after another, so that they share their prologue.
  bool goes_down_first_ = false;
};

/// It is made at the first call.
inline const Routine& routine_of(const Fusion& fusion, Routine::Arrays outputs, Routine::Arrays inputs) {
  if (!fusion.prepared) fusion.prepared = std::make_shared<Routine>(fusion, outputs, inputs);
  return *static_cast<const Routine*>(fusion.prepared.get());
}

}  // namespace subgrad::detail::kernels::cpu
