#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>

#include <algorithm>
#include <vector>

namespace subgrad::detail::kernels::cpu {
namespace {

constexpr int64_t block_elements = parallel_grain;

/// The shape of a block of at most `block_elements`, filled from the last axis backwards. An axis that is not reduced
/// takes only part of the room, so that a block also spans up to 32 reduced rows and has few totals to write.
Shape block_shape(const Shape& shape, AxisSet axes) {
  Shape block = shape;
  int64_t room = block_elements;
  int64_t reduced_before = reduced_count(shape, axes);
  for (size_t axis = shape.size(); axis-- > 0; room /= block[axis]) {
    if (axes.has(axis)) reduced_before /= shape[axis];
    const int64_t share = axes.has(axis) ? room : room / std::min<int64_t>(reduced_before, 32);
    block[axis] = std::clamp<int64_t>(share, 1, shape[axis]);
  }
  return block;
}

/// The part of `whole` from `corner` on that has these `extents`, but for the axes that `whole` broadcasts along.
Array part_of(const Array& whole, const Ints& corner, const Shape& extents, std::vector<Layout>& layouts) {
  const Layout& layout = *whole.layout;
  const size_t lead = extents.size() - layout.rank();
  Shape shape = layout.shape();
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    shape[axis] = extents[lead + axis];
    offset += corner[lead + axis] * layout.strides()[axis];
  }
  return {whole.data + offset * item_size(whole.dtype), whole.dtype,
          &layouts.emplace_back(std::move(shape), layout.strides())};
}

void sum_block(const MapKernel& term, const Array& out, std::span<const Array> inputs, const Shape& shape, AxisSet axes,
               std::byte* room) {
  const Layout layout(shape);
  const Array terms{room, term.compute, &layout};
  map(term, terms, inputs);
  reduce({Fold::sum, term.compute}, out, terms, axes);
}

}  // namespace

void map_sum(const MapKernel& term, const Array& out, std::span<const Array> inputs, const Shape& shape, AxisSet axes) {
  if (const int64_t count = numel(shape); count <= block_elements) {
    return sum_block(term, out, inputs, shape, axes, Scratch(count * item_size(term.compute)).data());
  }
  const Shape block = block_shape(shape, axes);
  Shape grid = shape;
  Shape totals_shape = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    grid[axis] = ceil_div(shape[axis], block[axis]);
    if (axes.has(axis)) totals_shape[axis] = grid[axis];
  }
  const Layout totals_layout(totals_shape);
  const bool is_final = totals_layout.numel() == out.layout->numel();
  const DType total = total_dtype(Fold::sum, term.compute);
  const Scratch partial(is_final ? 0 : totals_layout.numel() * item_size(total));
  const Array totals{is_final ? out.data : partial.data(), is_final ? out.dtype : total, &totals_layout};

  parallel_for(numel(grid), 2 * numel(block) * term.cost, [&](int64_t begin, int64_t end) {
    const Scratch terms(block_elements * item_size(term.compute));
    const Scratch sums(numel(reduced_shape(block, axes, true)) * item_size(totals.dtype));
    std::vector<Layout> layouts;
    layouts.reserve(inputs.size() + 1);
    for (int64_t index = begin; index < end; ++index) {
      Ints corner = shape;
      Ints totals_corner = shape;
      Shape extents = shape;
      int64_t rest = index;
      for (size_t axis = shape.size(); axis-- > 0; rest /= grid[axis]) {
        corner[axis] = rest % grid[axis] * block[axis];
        totals_corner[axis] = axes.has(axis) ? rest % grid[axis] : corner[axis];
        extents[axis] = std::min(block[axis], shape[axis] - corner[axis]);
      }
      layouts.clear();
      Array parts[max_map_inputs];
      for (size_t i = 0; i < inputs.size(); ++i) parts[i] = part_of(inputs[i], corner, extents, layouts);
      const Layout sums_layout(reduced_shape(extents, axes, true));
      const Array block_sums{sums.data(), totals.dtype, &sums_layout};
      sum_block(term, block_sums, {parts, inputs.size()}, extents, axes, terms.data());
      copy(part_of(totals, totals_corner, sums_layout.shape(), layouts), block_sums);
    }
  });
  if (!is_final) reduce({Fold::sum, total}, out, totals, axes);
}

}  // namespace subgrad::detail::kernels::cpu
