#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/elementwise/update.hpp>
#include <subgrad/core/kernels/cpu/memory/tile_walk.hpp>
#include <subgrad/core/kernels/cpu/subnormals.hpp>

namespace subgrad::detail::kernels::cpu {

static_assert(update_runs <= TileWalk::max_arrays);

void update(const Update& step, const Array& parameter, const Array& gradient,
            std::span<const Array, max_statistics> statistics) {
  if (parameter.layout->numel() == 0) return;
  const DType compute = compute_dtype(parameter.dtype);
  const UpdateLoop loop = on_active_isa([&](auto isa) { return update_loop<isa>(step.rule, compute); });

  Array arrays[update_runs] = {parameter, gradient};
  size_t run_of[update_runs] = {0, gradient_run};
  size_t count = 2;
  for (size_t i = 0; i < max_statistics; ++i) {
    if (!statistics[i].present()) continue;
    run_of[count] = 2 + i;
    arrays[count++] = statistics[i];
  }

  const auto body = [&](std::span<const Tile> tiles) {
    const auto is_ready = [&](const Tile& tile) { return tile.dtype == compute && tile.is_dense(); };
    TileBuffer buffers[update_runs];
    std::byte* runs[update_runs] = {};
    for (size_t i = 0; i < count; ++i) {
      runs[run_of[i]] = is_ready(tiles[i]) ? tiles[i].data : packed(tiles[i], compute, buffers[i]).data;
    }
    {
      // A mean that gets no gradient decays into the subnormals, and rounding then holds it there.
      const FlushSubnormals flushed;
      loop(step, runs, tiles[0].rows * tiles[0].cols);
    }
    for (size_t i = 0; i < count; ++i) {
      if (i == gradient_run || is_ready(tiles[i])) continue;
      transfer(tiles[i], Tile::dense(buffers[i].bytes, compute, tiles[i].rows, tiles[i].cols));
    }
  };
  TileWalk({arrays, count}).run(tile_elements, body, static_cast<int64_t>(count) - 1);
}

}  // namespace subgrad::detail::kernels::cpu
