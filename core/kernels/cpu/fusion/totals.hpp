#pragma once

#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/fusion/tiling.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce_block.hpp>

namespace subgrad::detail::kernels::cpu {

/// The running totals of one fold of a fusion. Each part of the work has its own, in memory that the caller holds.
class Totals {
 public:
  /// They start `offset` bytes into that memory.
  Totals(const Fusion& fusion, size_t output, const Tiling& tiling, int64_t offset);

  size_t output() const { return output_; }
  /// Where the next totals may start.
  int64_t end() const { return offset_ + parts_ * part_bytes_; }
  /// Their dtype, and their strides from the first element of a part.
  const Tiling::Operand& operand() const { return operand_; }

  /// Clears those of a part, and returns them.
  std::byte* start(std::byte* memory, int64_t part) const;
  /// Takes in a dense tile, whose first element belongs to the total at `place`.
  void add(std::byte* place, const std::byte* tile, int64_t rows, int64_t cols) const;
  /// Folds the parts, and writes the result.
  void finish(std::byte* memory, const Tiling& tiling, std::byte* out) const;

 private:
  void add_folded(std::byte* place, Direction direction, const Tile& tile) const;

  size_t output_;
  Folding how_;
  ReduceLoops loops_;
  Tiling::Operand operand_;
  MapLoop combine_;
  Converter to_output_;
  bool (*divide_)(double*, int64_t, double, bool);
  /// The shape of a part, with size 1 along the folded axes.
  Shape kept_;
  int64_t count_;
  /// Whether the output lies as the totals do.
  bool is_contiguous_ = true;
  int64_t parts_;
  int64_t offset_;
  int64_t part_bytes_;
};

}  // namespace subgrad::detail::kernels::cpu
