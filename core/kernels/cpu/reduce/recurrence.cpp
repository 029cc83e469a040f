#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/memory/lines.hpp>
#include <subgrad/core/kernels/cpu/reduce/recurrence.hpp>

#include <algorithm>
#include <limits>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The last tile of `bundle` takes the results.
template <class T>
void recur_bundle(Recurrence kind, std::span<const Tile> bundle) {
  const RecurrenceLoop loop = on_active_isa([&](auto isa) { return recurrence_loop<isa>(kind, dtype_of<T>); });
  const Tile& out = bundle.back();
  TileBuffer buffers[3];
  alignas(64) T states[2][max_lines];
  std::fill_n(states[0], out.cols, convert<T>(first_state(kind)));
  std::fill_n(states[1], out.cols, 0);
  for (int64_t row = 0, most = tile_elements / out.cols; row < out.rows; row += most) {
    const int64_t steps = std::min(most, out.rows - row);
    const auto dense = [&](size_t i) { return Tile::dense(buffers[i].bytes, dtype_of<T>, steps, out.cols); };
    for (size_t i = 0; i + 1 < bundle.size(); ++i) read_lines(dense(i), bundle[i].part(row, 0, steps, out.cols));
    loop({{buffers[0].bytes, buffers[1].bytes, buffers[2].bytes}, {states[0], states[1]}, steps, out.cols});
    write_lines(out.part(row, 0, steps, out.cols), dense(0));
  }
}

}  // namespace

void recur(Recurrence kind, const Array& out, std::span<const Array> inputs, size_t axis, bool reverse) {
  if (out.layout->numel() == 0) return;
  Array arrays[TileWalk::max_arrays];
  *std::ranges::copy(inputs, arrays).out = out;
  const auto run = is_floating(out.dtype) ? recur_bundle<double> : recur_bundle<int64_t>;
  for_each_bundle({arrays, inputs.size() + 1}, axis, reverse, vector_lines,
                  [&](std::span<const Tile> bundle) { run(kind, bundle); });
}

}  // namespace subgrad::detail::kernels::cpu
