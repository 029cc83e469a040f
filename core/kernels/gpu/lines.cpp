#include <subgrad/core/kernels/gpu/lines.hpp>

#include <algorithm>
#include <bit>

namespace subgrad::detail::kernels::gpu {
namespace {

constexpr int64_t warp_size = 32;

}  // namespace

std::string Lines::offset(Program& program, size_t array, std::string_view line, std::string_view j) {
  const std::string start = across.offset(program, array, line);
  return cat(start, " + ", along.offset(program, array, j));
}

bool Lines::run_along_rows() const {
  const auto step = [](const Walk& walk) { return std::abs(walk.axes().back().strides[0]); };
  return across.count() == 1 || (along.count() > 1 && step(along) < step(across));
}

Tiling::Tiling(int64_t lines, int64_t length, bool along_rows, int64_t items)
    : lines(lines), length(length), along_rows(along_rows), items(items) {
  // The items of a line must combine their totals in the end, so a line gets more of them than a warp's loads need to
  // be coalesced only while there are too few lines to fill the device.
  const int64_t to_fill = power_of_two_from(ceil_div(wanted_groups * group_size, lines));
  const int64_t most = along_rows ? std::max(4 * to_fill, warp_size)
                                  : std::max(std::min(to_fill, group_size / 32),
                                             group_size / std::min(power_of_two_from(lines), group_size));
  lanes = std::min({power_of_two_from(ceil_div(length, items)), most, group_size});
}

void Tiling::split(int64_t most) {
  const int64_t wanted = std::clamp<int64_t>(wanted_groups / tiles(), 1, most);
  chunk = ceil_div(length, wanted * lanes * items) * lanes * items;
}

void Tiling::define(Program& program, Fold fold) const {
  constexpr const char* names[] = {"FOLD_SUM", "FOLD_MIN", "FOLD_MAX", "FOLD_PRODUCT"};
  program.define(names[static_cast<int>(fold)]);
  program.set("LINES", lines);
  program.set("LENGTH", length);
  program.define("LANE_BITS", cat("((int)", program.integer(std::countr_zero<uint64_t>(lanes)), ")"));
  program.set("ALONG_ROWS", along_rows ? 1 : 0);
  program.set("CHUNK", chunk);
  program.set("SPLITS", splits());
  const Program::Divisor count = program.divisor(tiles());
  program.define("TILES", count.value);
  program.define("OVER_TILES(n)", count.quotient("n"));
}

}  // namespace subgrad::detail::kernels::gpu
