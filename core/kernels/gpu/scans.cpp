// The calls that run along lines, and write each element's total.

#include <subgrad/core/kernels/gpu/lines.hpp>
#include <subgrad/core/kernels/gpu/packs.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <cmath>

namespace subgrad::detail::kernels::gpu {
namespace {

/// The elements that a work-item of a scan takes in a row. It is odd, so that neighbours use different banks of the
/// tile, and just above a power of two, as lengths often are.
int64_t scan_items(int64_t length, DType dtype) { return length <= 5 ? 5 : item_size(dtype) == 8 ? 9 : 17; }

/// Defines PACK and BACKWARD. A scan moves 16 bytes at a time if its two arrays lie alike, in whole and aligned packs.
void define_scan_packs(Program& program, const Lines& lines, const Tiling& tiling, std::span<const Array> arrays) {
  const int64_t pack = pack_size(arrays);
  const Walk::Axis& fastest = (tiling.along_rows ? lines.along : lines.across).axes().back();
  const bool is_backward = tiling.along_rows && fastest.strides[0] == -1;
  bool is_whole = arrays[0].numel() >= fewest_packed_elements && fastest.size % pack == 0 &&
                  (tiling.along_rows ? tiling.lanes : group_size / tiling.lanes) >= pack;
  for (size_t k = 0; k < arrays.size(); ++k) {
    is_whole = is_whole && program.is_aligned(arrays[k].viewed(*arrays[k].layout, is_backward ? 1 - pack : 0), pack);
    for (const Walk* walk : {&lines.across, &lines.along}) {
      for (const Walk::Axis& axis : walk->axes())
        is_whole =
            is_whole && (&axis == &fastest ? axis.strides[k] == (is_backward ? -1 : 1) : axis.strides[k] % pack == 0);
    }
  }
  program.define("PACK", std::to_string(is_whole ? pack : 1));
  program.define("PACKS_ALONG_ROWS", is_whole && tiling.along_rows ? "1" : "0");
  program.define("BACKWARD", is_whole && is_backward ? "1" : "0");
}

/// An array with one axis turned round, or left as it is.
class Directed {
 public:
  Directed(const Array& array, size_t axis, bool reverse) : layout_(*array.layout), array_(array) {
    if (!reverse) return;
    Strides strides = layout_.strides();
    strides[axis] = -strides[axis];
    layout_ = Layout(array.shape(), strides);
    array_ = array.viewed(layout_, (1 - array.shape()[axis]) * strides[axis]);
  }
  Directed(const Directed&) = delete;

  operator Array() const { return array_; }

 private:
  Layout layout_;
  Array array_;
};

}  // namespace

void plan(GpuBackend& gpu, const Scan& scan, const Call& call) {
  const Directed x(call.inputs[0], scan.axis, scan.reverse);
  const Directed out(call.outputs[0], scan.axis, scan.reverse);
  const Array arrays[] = {x, out};
  const DType dtype = arrays[0].dtype;
  Lines lines(arrays[0].shape(), scan.axis, arrays);
  Tiling tiling(lines.across.count(), lines.along.count(), lines.run_along_rows(),
                scan_items(lines.along.count(), dtype));
  // In two passes, each group folds the totals of all the chunks before its own, so there are no more of them than a
  // chunk is long.
  tiling.split(static_cast<int64_t>(std::sqrt(tiling.length)));
  // In one, a group waits for those before it, which NVIDIA's cards start first, by habit and not by promise. The
  // waits form a chain with a link for each `lanes` chunks, and a link must stand for enough work to hide its time.
  const bool is_chained =
      tiling.splits() > 1 && gpu.properties().capability > 0 && tiling.tiles() * tiling.lanes >= group_size;
  if (is_chained) tiling.chunk = tiling.lanes * tiling.items;
  const Temporary partials({tiling.partial_bytes() / item_size(DType::int64)}, DType::int64, &gpu);
  if (is_chained) {
    plan(gpu, Fill{0}, {Fill{0}, {&partials.array(), 1}, {}});
  } else if (tiling.splits() > 1) {
    total_chunks(gpu, scan.fold, arrays[0], lines, tiling, partials);
  }

  Program program(gpu, dtype);
  tiling.define(program, scan.fold);
  define_scan_packs(program, lines, tiling, arrays);
  program.define("X(line, j)", program.load(arrays[0], lines.offset(program, 0), dtype));
  program.define("OUT(line, j)", program.load(arrays[1], lines.offset(program, 1), dtype));
  if (tiling.splits() > 1)
    program.define(is_chained ? "CHAIN" : "PARTIALS", program.pointer(partials, is_chained ? "u64" : "Total"));
  program.set("EXCLUSIVE", scan.exclusive ? 1 : 0);
  program.define("BATCH", std::to_string(tiling.items));
  program.launch({"packs", "folds", "scan"}, tiling.groups());
}

void plan(GpuBackend& gpu, const Recur& recur, const Call& call) {
  constexpr const char* steps[] = {"product",       "linear",      "gated_linear", "product_gradient",
                                   "other_factors", "log_sum_exp", "tally_min",    "tally_max",
                                   "to_earliest",   "to_latest",   "to_each",      "to_each_in_shares"};
  const Array& out = call.outputs[0];
  const size_t count = call.inputs.size();
  std::optional<Directed> directed[max_map_inputs];
  SmallVector<Array, max_map_inputs> arrays;
  for (size_t k = 0; k <= count; ++k) {
    arrays.push_back(directed[k].emplace(k < count ? call.inputs[k] : out, recur.axis, recur.reverse));
  }
  const DType compute = is_floating(out.dtype) ? DType::float64 : DType::int64;
  Lines lines(out.shape(), recur.axis, arrays);
  Program program(gpu, compute);
  program.set("LINES", lines.across.count());
  program.set("LENGTH", lines.along.count());
  program.define("READ(line, j)",
                 program.read({arrays.data(), count}, compute, [&](size_t k) { return lines.offset(program, k); }));
  program.define("WRITE(line, j, value)", program.store(arrays[count], lines.offset(program, count)));
  program.define("STEP", steps[static_cast<int>(recur.step)]);
  program.set_value("FIRST_STATE", first_state(recur.step));
  program.launch({"recurrence"}, ceil_div(lines.across.count(), group_size));
}

}  // namespace subgrad::detail::kernels::gpu
