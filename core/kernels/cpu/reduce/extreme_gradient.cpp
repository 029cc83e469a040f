#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/memory/cache_tuning.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>
#include <subgrad/core/kernels/cpu/reduce/band_index.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::cpu {
namespace {

/// One pass sends the whole gradient to every hit, and counts them. Only a tie takes more.
void send_to_hits(const ExtremeGradient& kernel, const Array& dx, const Array& x, const Array& extremes,
                  const Array& g) {
  const DType compute = compute_dtype(x.dtype);
  const auto send = [&](const Array& amounts) {
    const Array inputs[] = {x, extremes, amounts};
    return map(map_kernel(Elementwise::pass_extreme, compute), dx, inputs);
  };
  if (send(g) == extremes.numel() || !kernel.split) return;
  const Temporary shares(extremes.shape(), compute);
  const Array compared[] = {x, extremes};
  map_sum(map_kernel(Elementwise::is_extreme, compute), shares, compared, x.shape(), kernel.axes);
  const Array divided[] = {g, shares};
  map(map_kernel(Elementwise::div, compute), shares, divided);
  send(shares);
}

}  // namespace

void extreme_gradient(const ExtremeGradient& kernel, const Array& dx, std::span<const Array> inputs) {
  const Array& x = inputs[0];
  const Array& extremes = inputs[1];
  const Array& g = inputs[2];
  if (const Array& band_index = inputs[3]; band_index.present()) {
    const bool is_dense = g.layout->is_contiguous();
    const Temporary dense(is_dense ? Shape{} : g.shape(), x.dtype);
    if (!is_dense) copy(dense, g);
    if (send_to_extremes(dx, {x, kernel.axes, extremes, band_index}, is_dense ? g : dense.array(), kernel.split))
      return;
  }

  // A huge input nearly always holds a tie somewhere. Taken in slabs, only the slab with the tie pays for it.
  const int64_t rows = x.shape().empty() || kernel.axes.has(0) ? 1 : x.shape()[0];
  const int64_t slabs = std::min(x.numel() * item_size(x.dtype) / cache_tuning().smallest_streamed_bytes, rows);
  if (slabs <= 1) return send_to_hits(kernel, dx, x, extremes, g);
  for (int64_t slab = 0; slab < slabs; ++slab) {
    const int64_t first = rows * slab / slabs;
    const auto cut = [&](const Array& whole) { return whole.layout->narrowed(0, rows * (slab + 1) / slabs - first); };
    const auto part = [&](const Array& whole, const Layout& layout) {
      return whole.viewed(layout, first * layout.strides()[0]);
    };
    send_to_hits(kernel, part(dx, cut(dx)), part(x, cut(x)), part(extremes, cut(extremes)), part(g, cut(g)));
  }
}

}  // namespace subgrad::detail::kernels::cpu
