#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/fusion/totals.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>

#include <cmath>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The loops pass over this many totals after the last.
constexpr int64_t spare_totals = 32;

}  // namespace

Totals::Totals(const Fusion& fusion, size_t output, const Tiling& tiling, int64_t offset)
    : output_(output),
      how_{fusion.outputs[output].fold.value_or(Fold::sum), fusion.code[fusion.outputs[output].value].dtype,
           fusion.outputs[output].divisor},
      loops_(on_active_isa([&](auto isa) { return reduce_loops<isa>(how_.fold, how_.compute); })),
      operand_{total_dtype(how_.fold, how_.compute), tiling.operands[output].strides},
      combine_(map_kernel(elementwise_of(how_.fold), operand_.dtype).loop),
      to_output_(tiling.operands[output].dtype, operand_.dtype),
      divide_(on_active_isa([](auto isa) { return finish_totals<isa>; })),
      kept_(tiling.shape),
      count_(1),
      parts_(tiling.parts),
      offset_(offset) {
  kept_[tiling.split] = tiling.longest_part();
  for (size_t axis = kept_.size(); axis-- > 0; count_ *= kept_[axis]) {
    int64_t& stride = operand_.strides[axis];
    if (stride == 0) kept_[axis] = 1;
    is_contiguous_ = is_contiguous_ && (stride == 0 || stride == count_);
    if (stride != 0) stride = count_;
  }
  is_contiguous_ = is_contiguous_ && (parts_ == 1 || operand_.strides[tiling.split] == 0);
  part_bytes_ = round_up((count_ + spare_totals) * item_size(operand_.dtype), 64);
}

std::byte* Totals::start(std::byte* memory, int64_t part) const {
  std::byte* const own = memory + offset_ + part * part_bytes_;
  loops_.start(own, count_);
  return own;
}

void Totals::add_folded(std::byte* place, Direction direction, const Tile& tile) const {
  const int64_t count = direction == Direction::along_rows ? tile.rows : tile.cols;
  TileBuffer folded;
  reduce_block({how_.fold, how_.compute}, direction, Tile::dense(folded.bytes, operand_.dtype, 1, count), tile);
  const MapInput terms[] = {{place, false}, {folded.bytes, false}};
  combine_(place, terms, count);
}

void Totals::add(std::byte* place, const std::byte* tile, int64_t rows, int64_t cols) const {
  const auto as_tile = [&] { return Tile::dense(const_cast<std::byte*>(tile), how_.compute, rows, cols); };
  const int64_t row_stride = operand_.row_stride();
  if (operand_.col_stride() != 0) {
    if (rows > 1 && row_stride == 0) return add_folded(place, Direction::down_columns, as_tile());
    if (row_stride == cols) cols *= std::exchange(rows, 1);
    for (int64_t row = 0; row < rows; ++row) {
      loops_.down_columns(place + row * row_stride * item_size(operand_.dtype),
                          tile + row * cols * item_size(how_.compute), 1, cols, cols);
    }
    return;
  }
  if (rows > 1 && row_stride != 0) return add_folded(place, Direction::along_rows, as_tile());
  cols *= std::exchange(rows, 1);
  if (operand_.dtype == how_.compute) return loops_.along_rows(place, tile, 1, cols, cols);
  // A float32 sum may overflow on the way to a result that fits, and is then made again.
  double sums[1 + spare_totals];
  loops_.start(sums, 1);
  loops_.along_rows(sums, tile, 1, cols, cols);
  if (!std::isfinite(sums[0])) return add_folded(place, Direction::along_rows, as_tile());
  *reinterpret_cast<double*>(place) += sums[0];
}

void Totals::finish(std::byte* memory, const Tiling& tiling, std::byte* out) const {
  const Tiling::Operand& target = tiling.operands[output_];
  const bool shares_totals = target.strides[tiling.split] == 0;
  std::byte* const first = memory + offset_;
  for (int64_t part = 1; shares_totals && part < parts_; ++part) {
    const MapInput terms[] = {{first, false}, {first + part * part_bytes_, false}};
    combine_(first, terms, count_);
  }
  for (int64_t part = 0; part < (shares_totals ? 1 : parts_); ++part) {
    std::byte* const own = first + part * part_bytes_;
    if (how_.divisor != 1)
      divide_(reinterpret_cast<double*>(own), count_, how_.divisor, target.dtype == DType::float64);
    if (is_contiguous_) return to_output_(out, own, count_);
    const Interval range = shares_totals ? Interval{0, 1} : tiling.part(part);
    const Layout from = Layout(kept_, operand_.strides).narrowed(tiling.split, range.size());
    const Layout to(from.shape(), target.strides);
    copy(Array(out, target.dtype, &to).viewed(to, range.begin * target.strides[tiling.split]),
         {own, operand_.dtype, &from});
  }
}

}  // namespace subgrad::detail::kernels::cpu
