#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/fusion/routine.hpp>
#include <subgrad/core/kernels/cpu/memory/stream.hpp>

#include <algorithm>
#include <cstring>

namespace subgrad::detail::kernels::cpu {
namespace {

/// A call of `memcpy` would cost more than a tiny pass.
void copy_bytes(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes == 4) return void(std::memcpy(to, from, 4));
  if (bytes == 8) return void(std::memcpy(to, from, 8));
  std::memmove(to, from, bytes);
}

}  // namespace

/// One thread's buffers, and the places of the tile that it is at.
class Routine::Runner {
 public:
  Runner(const Routine& routine, Arrays outputs, Arrays inputs)
      : routine_(routine),
        tiling_(routine.tiling_),
        arrays_(tiling_.operands.size()),
        room_(routine.offsets_.back() + pointer_bytes()),
        places_(reinterpret_cast<std::byte**>(room_.data() + routine.offsets_.back())) {
    std::byte** next = places_;
    for (const Array& array : outputs) *next++ = array.data;
    for (const Array& array : inputs) *next++ = array.data;
    for (const uint64_t& bits : routine.schedule_.constants)
      *next++ = reinterpret_cast<std::byte*>(const_cast<uint64_t*>(&bits));
    for (size_t i = 0; i + 1 < routine.offsets_.size(); ++i) *next++ = room_.data() + routine.offsets_[i];
    corners_ = next;
  }

  /// All of a fusion that is one tile.
  void run_whole(std::byte* totals) {
    for (const Totals& each : routine_.totals_) places_[each.output()] = each.start(totals, 0);
    run_passes(routine_.schedule_.body, tiling_.tile_rows, tiling_.tile_cols);
  }

  void run_part(Arrays outputs, Arrays inputs, std::byte* totals, int64_t part) {
    const size_t outer = tiling_.shape.size() - 2;
    const Interval range = tiling_.part(part);
    Shape sizes = tiling_.shape;
    sizes[tiling_.split] = range.size();
    Ints index = Ints::filled(sizes.size(), 0);
    SmallVector<std::byte*, 8> own;
    for (const Totals& each : routine_.totals_) own.push_back(each.start(totals, part));
    do {
      for (size_t i = 0; i < arrays_; ++i) {
        const Tiling::Operand& array = tiling_.operands[i];
        corners_[i] = (i < outputs.size() ? outputs[i] : inputs[i - outputs.size()]).data + offset_of(array, index) +
                      range.begin * array.strides[tiling_.split] * item_size(array.dtype);
      }
      for (size_t i = 0; i < own.size(); ++i)
        corners_[routine_.totals_[i].output()] = own[i] + offset_of(routine_.totals_[i].operand(), index);
      run_plane({0, sizes[outer]}, {0, sizes.back()});
    } while (advance(index, sizes, outer));
  }

  void run_matrix(Interval rows, Interval cols) {
    std::copy_n(places_, arrays_, corners_);
    run_plane(rows, cols);
  }

 private:
  int64_t pointer_bytes() const {
    return static_cast<int64_t>(2 * arrays_ + routine_.schedule_.constants.size() + routine_.offsets_.size()) * 8;
  }

  static int64_t offset_of(const Tiling::Operand& array, const Ints& index) {
    int64_t offset = 0;
    for (size_t axis = 0; axis + 2 < index.size(); ++axis) offset += index[axis] * array.strides[axis];
    return offset * item_size(array.dtype);
  }

  /// False after the last.
  static bool advance(Ints& index, const Shape& sizes, size_t axes) {
    for (size_t axis = axes; axis-- > 0; index[axis] = 0) {
      if (++index[axis] < sizes[axis]) return true;
    }
    return false;
  }

  void move_to(int64_t row, int64_t col) {
    const Step* const steps = routine_.steps_.data();
    for (size_t i = 0; i < arrays_; ++i) places_[i] = corners_[i] + row * steps[i].down + col * steps[i].across;
  }

  void run_plane(Interval rows, Interval cols) {
    const Schedule& schedule = routine_.schedule_;
    // Rows that are taken in part are not one run.
    const bool is_narrowed = tiling_.tile_cols == tiling_.cols() && cols.size() < tiling_.cols();
    const int64_t height = is_narrowed ? 1 : tiling_.tile_rows;
    const int64_t band = routine_.goes_down_first_ || cols.size() <= tiling_.tile_cols ? rows.size() : height;
    for (int64_t top = rows.begin; top < rows.end; top += band) {
      const int64_t bottom = std::min(top + band, rows.end);
      for (int64_t col = cols.begin; col < cols.end; col += tiling_.tile_cols) {
        const int64_t width = std::min(tiling_.tile_cols, cols.end - col);
        for (int64_t row = top; row < bottom; row += height) {
          move_to(row, col);
          if (row == top) run_passes(schedule.prologue, std::min(height, bottom - row), width);
          run_passes(schedule.body, std::min(height, bottom - row), width);
        }
      }
    }
  }

  void run_passes(const std::vector<Pass>& passes, int64_t rows, int64_t cols) {
    const int64_t count = rows * cols;
    // A whole vector is stored faster than one element.
    const int64_t extents[] = {count, round_up(count, 8), 8};
    std::byte* const* const places = places_;
    for (const Pass& pass : passes) {
      if (pass.kind == Pass::Kind::map) [[likely]] {
        MapInput inputs[max_map_inputs];
        for (size_t k = 0; k < max_map_inputs; ++k) inputs[k] = {places[pass.in[k]], pass.repeated[k]};
        pass.loop(places[pass.out], inputs, extents[static_cast<int>(pass.extent)]);
      } else if (pass.kind == Pass::Kind::copy) {
        copy_bytes(places[pass.out], places[pass.in[0]], count * item_size(pass.dtype));
      } else {
        run_other(pass, rows, cols);
      }
    }
  }

  Tile tile_of(int32_t array, int64_t rows, int64_t cols) const {
    const Tiling::Operand& operand = tiling_.operands[array];
    return {places_[array], operand.dtype, rows, cols, operand.row_stride(), operand.col_stride()};
  }

  [[gnu::noinline]] void run_other(const Pass& pass, int64_t rows, int64_t cols) {
    std::byte* const out = places_[pass.out];
    std::byte* const in = places_[pass.in[0]];
    const int64_t bytes = rows * cols * item_size(pass.dtype);
    const Tile source =
        pass.repeated[0] ? Tile{in, pass.dtype, rows, cols, 0, 0} : Tile::dense(in, pass.dtype, rows, cols);
    switch (pass.kind) {
      case Pass::Kind::convert:
        return pass.convert(out, in, pass.extent == Pass::Extent::single ? 1 : rows * cols);
      case Pass::Kind::gather:
        return transfer(Tile::dense(out, pass.dtype, rows, cols), tile_of(pass.in[0], rows, cols));
      case Pass::Kind::scatter:
        return transfer(tile_of(pass.out, rows, cols), source);
      case Pass::Kind::stream:
        if (!writer_) writer_.emplace();
        return writer_->write(out, in, bytes);
      case Pass::Kind::fold: {
        TileBuffer spread;
        const std::byte* const terms = pass.repeated[0] ? packed(source, pass.dtype, spread).data : in;
        return routine_.totals_[pass.in[1]].add(out, terms, rows, cols);
      }
      default: {
        const Step& step = routine_.steps_[pass.in[0]];
        const bool goes_down = routine_.goes_down_first_ || tiling_.tile_cols == tiling_.cols();
        const std::byte* const next = in + (goes_down ? rows * step.down : bytes);
        const int64_t end = bytes * (pass.in[1] + 1) / pass.in[2];
        for (int64_t at = bytes * pass.in[1] / pass.in[2]; at < end; at += 64) __builtin_prefetch(next + at, 0, 2);
      }
    }
  }

  const Routine& routine_;
  const Tiling& tiling_;
  size_t arrays_;
  SmallScratch<40 << 10> room_;
  std::byte** places_;
  /// Where each array's plane starts.
  std::byte** corners_ = nullptr;
  std::optional<StreamWriter> writer_;

  friend class Routine;
};

Routine::Routine(const Fusion& fusion, Arrays outputs, Arrays inputs)
    : tiling_(fusion, outputs, inputs), schedule_(fusion, tiling_), offsets_{0} {
  for (const int64_t size : schedule_.buffers)
    offsets_.push_back(offsets_.back() + round_up(round_up(tiling_.tile_size(), 8) * size, 32));
  for (size_t i = 0; i < tiling_.operands.size(); ++i) {
    const bool is_fold = i < outputs.size() && fusion.outputs[i].fold;
    if (is_fold) totals_bytes_ = totals_.emplace_back(fusion, i, tiling_, totals_bytes_).end();
    const Tiling::Operand& array = is_fold ? totals_.back().operand() : tiling_.operands[i];
    steps_.push_back({array.row_stride() * item_size(array.dtype), array.col_stride() * item_size(array.dtype)});
  }
  const auto has_extent = [](Pass::Extent extent) { return [=](const Pass& pass) { return pass.extent == extent; }; };
  goes_down_first_ = !std::ranges::all_of(schedule_.prologue, has_extent(Pass::Extent::single));
  pads_ = std::ranges::any_of(schedule_.body, has_extent(Pass::Extent::padded));
}

void Routine::run(Arrays outputs, Arrays inputs) const {
  const SmallScratch<4 << 10> totals(totals_bytes_);
  if (tiling_.is_one_tile()) {
    Runner runner(*this, outputs, inputs);
    // Stray bytes in the lanes that pad a vector could be subnormal numbers, which are slow.
    if (pads_) std::memset(runner.room_.data(), 0, offsets_.back());
    runner.run_whole(totals.data());
  } else {
    parallel_for(tiling_.parts, tiling_.count / tiling_.parts * tiling_.cost, [&](int64_t begin, int64_t end) {
      Runner runner(*this, outputs, inputs);
      for (int64_t part = begin; part < end; ++part) runner.run_part(outputs, inputs, totals.data(), part);
    });
  }
  for (const Totals& each : totals_) each.finish(totals.data(), tiling_, outputs[each.output()].data);
}

void Routine::run_part(Arrays outputs, Arrays inputs, Interval rows, Interval cols) const {
  Runner runner(*this, outputs, inputs);
  if (pads_) std::memset(runner.room_.data(), 0, offsets_.back());
  runner.run_matrix(rows, cols);
}

}  // namespace subgrad::detail::kernels::cpu
