// A reduction is a series of passes, each of which folds the longest reduced axis that is left. The first pass reads
// the input where it lies, whatever its strides; the later ones read its far smaller totals.

#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce_block.hpp>

#include <algorithm>
#include <bit>

namespace subgrad::detail::kernels::cpu {
namespace {

struct Axis {
  int64_t size = 1;
  int64_t in = 0;
  int64_t out = 0;
  bool reduced = false;
};
using AxisList = SmallVector<Axis, 8>;

struct Elements {
  std::byte* data;
  DType dtype;

  std::byte* at(int64_t offset) const { return data + offset * item_size(dtype); }
};

/// Broadcast axes count as the slowest, since stepping along one reads nothing new.
uint64_t slowness(const Axis& axis) { return static_cast<uint64_t>(axis.in) - 1; }

/// Orders the axes as they lie in memory, turns flipped ones round, and merges those that step evenly.
AxisList in_memory_order(AxisList axes, Elements& out, Elements& x) {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (Axis& axis = axes[i]; axis.in < 0) {
      x.data = x.at((axis.size - 1) * axis.in);
      out.data = out.at((axis.size - 1) * axis.out);
      axis = {axis.size, -axis.in, -axis.out, axis.reduced};
    }
    for (size_t j = i; j > 0 && slowness(axes[j - 1]) < slowness(axes[j]); --j) std::swap(axes[j - 1], axes[j]);
  }
  AxisList merged;
  for (Axis axis : axes) {
    if (axis.size == 1) continue;
    if (!merged.empty() && merged.back().reduced == axis.reduced && merged.back().in == axis.in * axis.size &&
        merged.back().out == axis.out * axis.size) {
      axis.size *= merged.back().size;
      merged.pop_back();
    }
    merged.push_back(axis);
  }
  return merged;
}

/// One pass, cut into blocks by its shape alone, so that the thread count cannot change a result.
class Pass {
 public:
  /// `converts` says that the input is not of the compute dtype.
  Pass(AxisList axes, bool converts) : rest_(std::move(axes)) {
    choose_block_axes(converts);
    const Axis& side = rest_.back();
    // Rows go in whole groups of 16, which the loops fold together, unless they are long and few.
    const int64_t rows = std::max<int64_t>(parallel_grain / 2 / folded_.size, side.size >= 128 ? 16 : 1);
    const int64_t grouped = std::min(rows < 16 ? rows : rows / 16 * 16, tile_elements);
    width_ = std::min(side.size, direction_ == Direction::along_rows ? grouped : tile_elements);
    blocks_ = ceil_div(side.size, width_);
    // Small planes, as in [n, 100, 3] over axis 1, go several to a block.
    if (rest_.size() == 1) rest_.insert_at(0, {});
    const int64_t per_block =
        folded_.size * width_ < 1024 ? std::min(parallel_grain / 4 / folded_.size, tile_elements) / width_ : 1;
    planes_ = std::clamp<int64_t>(per_block, 1, plane_axis().size);
    blocks_ *= ceil_div(plane_axis().size, planes_);
    for (size_t i = 0; i + 2 < rest_.size(); ++i) blocks_ *= rest_[i].size;
    // Too few blocks to share out: cut the folded axis too, into chunks that are worth a thread and a partial total.
    // A power of two of them is the likeliest to share out evenly.
    const auto chunks = static_cast<int64_t>(std::bit_floor<uint64_t>(
        std::min({ceil_div(32, blocks_), folded_.size * width_ / parallel_grain, folded_.size / 64})));
    const int64_t unit = direction_ == Direction::along_rows || width_ < 32 ? 16 : 8;
    chunk_ = chunks > 1 ? ceil_div(folded_.size, chunks * unit) * unit : folded_.size;
    chunks_.size = ceil_div(folded_.size, chunk_);
  }

  bool is_last() const { return chunks_.size == 1 && std::ranges::none_of(rest_, &Axis::reduced); }

  /// Makes this pass write dense totals, and returns the axes of the pass that folds them into the real output.
  AxisList redirect_to_totals() {
    AxisList next;
    int64_t step = 1;
    for (size_t i = rest_.size(); i-- > 0; step *= rest_[i].size) {
      next.push_back({rest_[i].size, step, rest_[i].out, rest_[i].reduced});
      rest_[i].out = step;
    }
    chunks_.out = step;
    next.push_back({chunks_.size, step, 0, true});
    return next;
  }

  void run(const Folding& how, Elements out, Elements x) const {
    parallel_for(chunks_.size * blocks_, chunk_ * width_ * planes_, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) run_block(how, out, x, index / blocks_, index % blocks_);
    });
  }

 private:
  const Axis& plane_axis() const { return rest_[rest_.size() - 2]; }

  void choose_block_axes(bool converts) {
    auto* const longest = std::ranges::max_element(rest_, {}, [](const Axis& a) { return a.reduced ? a.size : 0; });
    if (longest != rest_.end() && longest->reduced) {
      folded_ = *longest;
      rest_.erase_at(longest - rest_.begin());
    }
    if (rest_.empty()) rest_.push_back({});
    // Blocks of a few elements would be all overhead, so a short fastest axis gives way to the longest one, unless a
    // block can take many small planes where they lie.
    const bool has_planes = !converts && rest_.size() > 1 && rest_.back().in == 1 && plane_axis().size >= 16;
    if (folded_.size * rest_.back().size < 64 && !has_planes) {
      std::swap(*std::ranges::max_element(rest_, {}, &Axis::size), rest_.back());
    }
    const bool along = folded_.size > 1 && (rest_.back().size == 1 || slowness(folded_) < slowness(rest_.back()));
    direction_ = along ? Direction::along_rows : Direction::down_columns;
  }

  void run_block(const Folding& how, Elements out, Elements x, int64_t chunk, int64_t block) const {
    const Axis& side = rest_.back();
    const int64_t per_side = ceil_div(side.size, width_);
    const int64_t first = block % per_side * width_;
    int64_t from = chunk * chunk_ * folded_.in + first * side.in;
    int64_t to = chunk * chunks_.out + first * side.out;
    block /= per_side;
    const Axis& across = plane_axis();
    const int64_t groups = ceil_div(across.size, planes_);
    const int64_t plane = block % groups * planes_;
    from += plane * across.in;
    to += plane * across.out;
    block /= groups;
    for (size_t i = rest_.size() - 2; i-- > 0; block /= rest_[i].size) {
      from += block % rest_[i].size * rest_[i].in;
      to += block % rest_[i].size * rest_[i].out;
    }
    const int64_t width = std::min(width_, side.size - first);
    const int64_t length = std::min(chunk_, folded_.size - chunk * chunk_);
    reduce_block(how, direction_,
                 {out.at(to), out.dtype, std::min(planes_, across.size - plane), width, across.out, side.out},
                 direction_ == Direction::along_rows ? Tile{x.at(from), x.dtype, width, length, side.in, folded_.in}
                                                     : Tile{x.at(from), x.dtype, length, width, folded_.in, side.in},
                 across.in);
  }

  AxisList rest_;  // a block spans the folded axis and the last two of these
  Axis folded_;
  Axis chunks_;
  Direction direction_{};
  int64_t width_;
  int64_t planes_;
  int64_t blocks_;
  int64_t chunk_;
};

void run_passes(const Folding& how, Elements out, Elements x, AxisList axes) {
  Pass pass(in_memory_order(std::move(axes), out, x), x.dtype != how.compute);
  if (pass.is_last()) return pass.run(how, out, x);
  const DType total = total_dtype(how.fold, how.compute);
  AxisList next = pass.redirect_to_totals();
  const Scratch scratch(next.back().size * next.back().in * item_size(total));
  pass.run({how.fold, how.compute}, {scratch.data(), total}, x);
  run_passes({how.fold, total, how.divisor}, out, {scratch.data(), total}, std::move(next));
}

}  // namespace

void reduce(const Folding& how, const Array& out, const Array& x, AxisSet axes) {
  AxisList list(x.layout->rank(), {});
  int64_t step = 1;
  for (size_t i = list.size(); i-- > 0;) {
    list[i] = {x.layout->shape()[i], x.layout->strides()[i], axes.has(i) ? 0 : step, axes.has(i)};
    if (!axes.has(i)) step *= list[i].size;
  }
  run_passes(how, {out.data, out.dtype}, {x.data, x.dtype}, std::move(list));
}

}  // namespace subgrad::detail::kernels::cpu
