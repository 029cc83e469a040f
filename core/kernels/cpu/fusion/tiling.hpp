#pragma once

#include <subgrad/core/kernels/fusion.hpp>

namespace subgrad::detail::kernels::cpu {

/// How the arrays of a fusion are cut: into parts for the threads along one axis, and into tiles along the last two.
/// The cuts depend on the layouts alone, so the number of threads cannot change a sum.
struct Tiling {
  struct Operand {
    DType dtype;
    /// Along `shape`, in elements.
    Strides strides;

    int64_t row_stride() const { return strides[strides.size() - 2]; }
    int64_t col_stride() const { return strides.back(); }
  };

  Tiling(const Fusion& fusion, std::span<const Array> outputs, std::span<const Array> inputs);

  int64_t rows() const { return shape[shape.size() - 2]; }
  int64_t cols() const { return shape.back(); }
  int64_t tile_size() const { return tile_rows * tile_cols; }
  bool is_one_tile() const { return tile_size() == count; }
  /// Whether each tile of it is one run in memory, or one element that is repeated.
  bool is_dense(const Operand& array) const;
  bool is_repeated(const Operand& array) const;
  /// Along the axis `split`.
  Interval part(int64_t index) const;
  int64_t longest_part() const;

  /// Of two axes at least, in the order in which they are walked.
  Shape shape;
  int64_t count;
  /// The outputs, and then the inputs.
  std::vector<Operand> operands;
  /// Of one element, in the unit of `parallel_for`.
  int64_t cost = 0;
  int64_t tile_rows = 1;
  int64_t tile_cols = 1;
  size_t split = 0;
  int64_t parts = 1;

 private:
  int64_t unit(size_t axis) const;
  /// Whether an array is transposed against the tiles.
  bool choose_rows();
  void choose_parts(const Fusion& fusion);
};

}  // namespace subgrad::detail::kernels::cpu
