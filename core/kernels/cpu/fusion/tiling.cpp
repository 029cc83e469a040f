#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/fusion/tiling.hpp>

#include <algorithm>
#include <bit>

namespace subgrad::detail::kernels::cpu {
namespace {

constexpr int64_t most_parts = 64;
/// From this length on, a tile takes one row, and reads it where it lies.
constexpr int64_t long_row = 192;
constexpr int64_t transposed_side = 32;

/// The bytes for each element of all the values that are alive at once.
int64_t live_bytes(const Fusion& fusion) {
  std::vector<bool> is_read_later(fusion.code.size());
  int64_t live = 0;
  int64_t most = 0;
  for (size_t i = fusion.code.size(); i-- > 0;) {
    for (const int32_t operand : fusion.code[i].operands()) {
      if (is_read_later[operand] || fusion.code[operand].kind == Instruction::Kind::constant) continue;
      is_read_later[operand] = true;
      live += item_size(fusion.code[operand].dtype);
    }
    most = std::max(most, live);
    if (is_read_later[i]) live -= item_size(fusion.code[i].dtype);
  }
  return most + 4;
}

}  // namespace

Tiling::Tiling(const Fusion& fusion, std::span<const Array> outputs, std::span<const Array> inputs)
    : shape(outputs[0].shape()), count(numel(shape)) {
  for (const std::span<const Array> arrays : {outputs, inputs}) {
    for (const Array& array : arrays) operands.push_back({array.dtype, array.layout->strides()});
  }
  while (shape.size() < 2) {
    shape.insert_at(0, 1);
    for (Operand& array : operands) array.strides.insert_at(0, 0);
  }
  int64_t eighths = 4 * std::ssize(operands);
  for (const Instruction& step : fusion.code) {
    if (step.arity > 0) eighths += step.kind == Instruction::Kind::map ? 3 * map_kernel(step.op, step.dtype).cost : 3;
  }
  cost = ceil_div(eighths, 8);

  const bool is_transposed = choose_rows();
  // A shorter tile would spend its time between the loops.
  const int64_t most = std::clamp<int64_t>((24 << 10) / live_bytes(fusion) / 64 * 64, 512, 2048);
  const auto joins_rows = [&](const Operand& array) {
    return array.row_stride() == 0 || (array.col_stride() == 1 && array.row_stride() == cols());
  };
  tile_cols = std::min(cols(), is_transposed ? transposed_side : round_up(even_size(cols(), most), 64));
  if (is_transposed || cols() < long_row || std::ranges::all_of(operands, joins_rows))
    tile_rows = std::clamp<int64_t>(most / tile_cols, 1, rows());
  if (tile_rows > 16 && tile_rows < rows()) tile_rows = tile_rows / 16 * 16;
  if (!is_transposed && tile_cols < cols()) tile_rows = 1;
  choose_parts(fusion);
}

bool Tiling::choose_rows() {
  const size_t last = shape.size() - 1;
  size_t chosen = last - 1;
  bool is_transposed = false;
  if (rows() * cols() < 64) {
    chosen = std::max_element(shape.begin(), shape.end() - 1) - shape.begin();
  } else {
    // An array that lies along another axis uses whole lines of the cache only if that axis is in the tile.
    for (const Operand& array : operands) {
      for (size_t axis = 0; axis < last && std::abs(array.col_stride()) >= 16; ++axis) {
        if (array.strides[axis] != 1 || shape[axis] < 8) continue;
        chosen = axis;
        is_transposed = true;
      }
    }
  }
  std::swap(shape[chosen], shape[last - 1]);
  for (Operand& array : operands) std::swap(array.strides[chosen], array.strides[last - 1]);
  return is_transposed;
}

int64_t Tiling::unit(size_t axis) const {
  return axis + 1 == shape.size() ? tile_cols : axis + 2 == shape.size() ? tile_rows : 1;
}

void Tiling::choose_parts(const Fusion& fusion) {
  const int64_t worthwhile = std::min(most_parts, count / ceil_div(parallel_grain, cost));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t possible = std::min(worthwhile, ceil_div(shape[axis], unit(axis)));
    // Along an axis that is folded, each part needs totals of its own.
    for (size_t i = 0; i < fusion.outputs.size(); ++i) {
      if (!fusion.outputs[i].fold || operands[i].strides[axis] != 0) continue;
      possible = std::min(possible, count / Layout(shape, operands[i].strides).stored_numel() / 32);
    }
    // A power of two is the likeliest to share out evenly.
    possible = static_cast<int64_t>(std::bit_floor<uint64_t>(possible));
    if (possible <= parts || parts >= 16) continue;
    parts = possible;
    split = axis;
  }
}

Interval Tiling::part(int64_t index) const {
  const int64_t units = ceil_div(shape[split], unit(split));
  return {units * index / parts * unit(split), std::min(units * (index + 1) / parts * unit(split), shape[split])};
}

int64_t Tiling::longest_part() const {
  return std::min(ceil_div(ceil_div(shape[split], unit(split)), parts) * unit(split), shape[split]);
}

bool Tiling::is_dense(const Operand& array) const {
  return (array.col_stride() == 1 || cols() == 1) &&
         (tile_rows == 1 || (tile_cols == cols() && array.row_stride() == cols()));
}

bool Tiling::is_repeated(const Operand& array) const {
  return (array.col_stride() == 0 || cols() == 1) && (tile_rows == 1 || array.row_stride() == 0);
}

}  // namespace subgrad::detail::kernels::cpu
