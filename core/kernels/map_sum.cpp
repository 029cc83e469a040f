#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/map_sum.hpp>
#include <subgrad/core/kernels/reduce.hpp>

#include <algorithm>

namespace subgrad::detail::kernels {
namespace {

/// Part of the first axis.
struct Slab {
  int64_t first;
  int64_t rows;
};

void sum_slab(const MapKernel& kernel, const Array& out, std::span<const Array> inputs, const Shape& shape,
              AxisSet axes, Slab slab) {
  SmallVector<Layout, max_map_inputs> layouts;
  Array parts[max_map_inputs];
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Layout& layout = layouts.emplace_back(inputs[i].layout->broadcast(shape).narrowed(0, slab.rows));
    parts[i] = {inputs[i].data + slab.first * layout.strides()[0] * item_size(inputs[i].dtype), inputs[i].dtype,
                &layout};
  }
  const Layout dense(layouts[0].shape());
  const Scratch scratch(dense.numel() * item_size(kernel.compute));
  const Array terms{scratch.data(), kernel.compute, &dense};
  map(kernel, terms, {parts, inputs.size()});
  reduce({Fold::sum, kernel.compute}, out, terms, axes);
}

}  // namespace

void map_sum(const MapKernel& kernel, const Array& out, std::span<const Array> inputs, const Shape& shape,
             AxisSet axes) {
  const int64_t row = numel(shape) / shape[0];
  const int64_t results = out.layout->numel();
  // If the slabs add to the same results, each must hold enough terms to be worth a set of partial sums.
  const int64_t rows = std::max(ceil_div(parallel_grain, row), axes.has(0) ? ceil_div(32 * results, row) : 1);
  const int64_t slabs = ceil_div(shape[0], rows);
  if (slabs < 8) return sum_slab(kernel, out, inputs, shape, axes, {0, shape[0]});

  const DType total = total_dtype(Fold::sum, kernel.compute);
  const Layout partial_layout({axes.has(0) ? slabs : 0, results});
  const Scratch partials(partial_layout.numel() * item_size(total));
  parallel_for(slabs, rows * row * kernel.cost, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const Slab slab{index * rows, std::min(rows, shape[0] - index * rows)};
      const Layout layout({axes.has(0) ? results : results / shape[0] * slab.rows});
      const Array sums =
          axes.has(0) ? Array{partials.data() + index * results * item_size(total), total, &layout}
                      : Array{out.data + results / shape[0] * slab.first * item_size(out.dtype), out.dtype, &layout};
      sum_slab(kernel, sums, inputs, shape, axes, slab);
    }
  });
  if (!axes.has(0)) return;
  AxisSet over_slabs;
  over_slabs.add(0);
  reduce({Fold::sum, total}, out, {partials.data(), total, &partial_layout}, over_slabs);
}

}  // namespace subgrad::detail::kernels
