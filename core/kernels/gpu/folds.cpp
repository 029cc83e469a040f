// The calls that fold lines of elements: reductions and scans.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

namespace subgrad::detail::kernels::gpu {
namespace {

/// Eight work-groups for each of an H100's 132 multiprocessors. It is the same on every device, since the way that a
/// sum is cut decides its bits.
constexpr int64_t wanted_groups = 8 * 132;
/// The elements that a work-item of a scan takes in a row. It is odd, so that neighbours use different banks of the
/// tile.
constexpr int64_t scan_items = 7;
/// The most bytes in a `Total` of source/folds.cl.
constexpr int64_t total_bytes = 16;

int64_t power_of_two_from(int64_t count) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(count)); }

/// A shape seen as lines, which run along some of its axes, and several arrays that broadcast to it.
struct Lines {
  Lines(const Shape& shape, AxisSet axes, const Ints& order, std::span<const Array> arrays)
      : across(shape, axes_except(shape.size(), axes), arrays), along(shape, order, arrays) {}
  Lines(const Shape& shape, size_t axis, std::span<const Array> arrays)
      : Lines(shape, only_axis(axis), {static_cast<int64_t>(axis)}, arrays) {}

  std::string offset(Program& program, size_t array) {
    const std::string start = across.offset(program, array, "line");
    return cat(start, " + ", along.offset(program, array, "j"));
  }

  /// Defines READ(line, j) for the first arrays, which are `inputs`.
  void define_read(Program& program, std::span<const Array> inputs, DType dtype) {
    program.define("READ(line, j)", program.read(inputs, dtype, [&](size_t k) { return offset(program, k); }));
  }

  /// Whether, in the first array, the next element of a line is nearer than the next line.
  bool run_along_rows() const {
    const auto step = [](const Walk& walk) { return std::abs(walk.axes().back().strides[0]); };
    return across.count() == 1 || (along.count() > 1 && step(along) < step(across));
  }

  Walk across;
  Walk along;
};

/// How lines are shared among work-groups and their items; see `Place` in source/folds.cl.
struct Tiling {
  /// Each item should get about `items` elements.
  Tiling(int64_t lines, int64_t length, bool along_rows, int64_t items)
      : lines(lines), length(length), along_rows(along_rows) {
    lanes = std::min(power_of_two_from(ceil_div(length, items)), group_size);
    if (along_rows) return;
    // Down columns, a line gets more than one item only while there are too few lines to fill the device. A tile stays
    // a warp wide, so that its loads are coalesced.
    const int64_t most = std::max(std::min<int64_t>(power_of_two_from(ceil_div(wanted_groups * group_size, lines)), 8),
                                  group_size / std::min(power_of_two_from(lines), group_size));
    lanes = std::min(lanes, most);
  }

  /// Cuts the lines into at most `most` chunks, each a multiple of `items` for every lane, if that adds wanted groups.
  void split(int64_t most, int64_t items) {
    const int64_t wanted = std::clamp<int64_t>(wanted_groups / tiles(), 1, most);
    chunk = ceil_div(length, wanted * lanes * items) * lanes * items;
  }

  int64_t tiles() const { return ceil_div(lines, group_size / lanes); }
  int64_t splits() const { return ceil_div(length, chunk); }
  int64_t groups() const { return tiles() * splits(); }
  /// Bytes for the total of each chunk.
  Shape partials() const { return {splits() > 1 ? lines * splits() * total_bytes : 0}; }

  void define(Program& program, Fold fold) const {
    constexpr const char* names[] = {"FOLD_SUM", "FOLD_MIN", "FOLD_MAX", "FOLD_PRODUCT"};
    program.define(names[static_cast<int>(fold)]);
    program.set("LINES", lines);
    program.set("LENGTH", length);
    program.define("LANES", cat("((int)", program.integer(lanes), ")"));
    program.set("ALONG_ROWS", along_rows ? 1 : 0);
    program.set("CHUNK", chunk);
    program.set("SPLITS", splits());
  }

  int64_t lines;
  int64_t length;
  bool along_rows;
  int64_t lanes;
  int64_t chunk = length;
};

struct Reduction {
  Fold fold;
  DType compute;
  /// The term of the fold, from the inputs as x, y, z and w, which are read as `input_dtype`, and its place j.
  std::string_view expression;
  std::span<const Array> inputs;
  DType input_dtype = compute;
  double divisor = 1;
};

/// Defines what becomes of each line's `value`.
using Finish = FunctionRef<void(Program&)>;

/// One launch of source/reduce.cl, over the inputs or else over the totals that the last one left in `earlier`.
void reduce_pass(GpuBackend& gpu, const Reduction& how, Lines lines, const Tiling& tiling, const Array& earlier,
                 const Array& partials, Finish finish) {
  Program program(gpu, how.compute);
  tiling.define(program, how.fold);
  lines.define_read(program, how.inputs, how.input_dtype);
  program.define("EXPRESSION", cat("(", how.expression, ")"));
  program.set("IS_SECOND_PASS", earlier.present() ? 1 : 0);
  program.define("EARLIER", program.pointer(earlier, "Total"));
  program.define("PARTIALS", program.pointer(partials, "Total"));
  program.set_value("DIVISOR", how.divisor);
  finish(program);
  program.launch({"functions", "folds", "reduce"}, tiling.groups());
}

void reduce(GpuBackend& gpu, const Reduction& how, const Lines& lines, Finish finish) {
  constexpr int64_t items = 8;
  Tiling tiling(lines.across.count(), lines.along.count(), lines.run_along_rows(), items / 2);
  tiling.split(wanted_groups, items);
  if (tiling.splits() == 1) return reduce_pass(gpu, how, lines, tiling, {}, {}, finish);
  const Temporary partials(tiling.partials(), DType::uint8, &gpu);
  reduce_pass(gpu, how, lines, tiling, {}, partials, finish);
  reduce_pass(gpu, how, lines, Tiling(tiling.lines, tiling.splits(), true, items / 2), partials, {}, finish);
}

auto writing_to(const Array& out) {
  return [&out](Program& program) { program.define("WRITE(line, value)", program.store(out, "line")); };
}

/// Into the contiguous `out`. The reduced axes are taken in the order in which the first input lies in memory.
void reduce_into(GpuBackend& gpu, const Reduction& how, AxisSet axes, const Array& out) {
  const Shape shape = common_shape(how.inputs);
  Ints order = axes.list();
  if (const Layout& first = *how.inputs[0].layout; first.rank() == shape.size()) {
    std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return std::abs(first.strides()[axis]); });
  }
  reduce(gpu, how, Lines(shape, axes, order, how.inputs), writing_to(out));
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

void plan(GpuBackend& gpu, const Reduce& kernel, const Call& call) {
  const Array& out = call.outputs[0];
  const DType compute = kernel.fold != Fold::product ? compute_dtype(kernel.compute)
                        : is_floating(out.dtype)     ? gpu.widest_float()
                                                     : DType::int64;
  reduce_into(
      gpu,
      {.fold = kernel.fold, .compute = compute, .expression = "x", .inputs = call.inputs, .divisor = kernel.divisor},
      kernel.axes, out);
}

void plan(GpuBackend& gpu, const MapSum& sum, const Call& call) {
  reduce_into(gpu, {Fold::sum, sum.compute, expression_of(sum.op), call.inputs}, sum.axes, call.outputs[0]);
}

void plan(GpuBackend& gpu, const Dot& /*dot*/, const Call& call) {
  const Layout flat({call.inputs[0].numel()});
  const Array inputs[] = {call.inputs[0].viewed(flat), call.inputs[1].viewed(flat)};
  if (flat.numel() == 0) return plan(gpu, Fill{0}, call);
  reduce_into(gpu, {Fold::sum, DType::float64, "x * y", inputs}, only_axis(0), call.outputs[0]);
}

void plan(GpuBackend& gpu, const ExtremeGradient& gradient, const Call& call) {
  const Array& dx = call.outputs[0];
  const DType compute = compute_dtype(dx.dtype);
  if (!gradient.split) return map(gpu, expression_of(Elementwise::pass_extreme), compute, dx, call.inputs.first(3));
  const Temporary counts(call.inputs[1].shape(), compute, &gpu);
  reduce_into(gpu, {Fold::sum, compute, expression_of(Elementwise::is_extreme), call.inputs.first(2)}, gradient.axes,
              counts);
  const Array inputs[] = {call.inputs[0], call.inputs[1], call.inputs[2], counts};
  map(gpu, "IS_HIT(x, y) ? z / w : 0", compute, dx, inputs);
}

void plan(GpuBackend& gpu, const Find& find, const Call& call) {
  const Array& x = call.inputs[0];
  const Layout kept(reduced_shape(x.shape(), only_axis(find.axis), true));
  const Array inputs[] = {x, call.inputs[1].viewed(kept)};
  reduce(gpu, {Fold::min, DType::int64, "IS_HIT(x, y) ? (i64)j : I64_MAX", inputs, x.dtype},
         Lines(x.shape(), find.axis, inputs), writing_to(call.outputs[0]));
}

void plan(GpuBackend& gpu, const CheckRange& check, const Call& call) {
  const Array& x = call.inputs[0];
  const ByValue low(check.low, x.dtype);
  const ByValue high(check.high, x.dtype);
  const Array inputs[] = {x, low, high};
  const AxisSet all = checked_axes(all_axes, x.shape());
  const Array fault = gpu.fault();
  const int64_t number = gpu.expect(check, x.dtype);
  reduce(gpu, {Fold::min, DType::int64, "x >= y && x <= z ? I64_MAX : (i64)j", inputs, x.dtype},
         Lines(x.shape(), all, all.list(), inputs), [&](Program& program) {
           program.set("CHECK", number);
           program.define("FAULT", program.pointer(fault));
           program.define("BITS_OF_X", is_floating(x.dtype) ? "(i64)f64_bits(x)" : "x");
         });
}

void plan(GpuBackend& gpu, const Scan& scan, const Call& call) {
  const Directed x(call.inputs[0], scan.axis, scan.reverse);
  const Directed out(call.outputs[0], scan.axis, scan.reverse);
  const Array arrays[] = {x, out};
  const std::span<const Array> input(arrays, 1);
  const DType dtype = arrays[0].dtype;
  Lines lines(arrays[0].shape(), scan.axis, arrays);
  Tiling tiling(lines.across.count(), lines.along.count(), lines.run_along_rows(), scan_items);
  // Each group folds the totals of all the chunks before its own, so there are no more of them than a chunk is long.
  tiling.split(static_cast<int64_t>(std::sqrt(tiling.length)), scan_items);
  const Temporary partials(tiling.partials(), DType::uint8, &gpu);
  if (tiling.splits() > 1)
    reduce_pass(gpu, {scan.fold, dtype, "x", input}, lines, tiling, {}, partials, writing_to(arrays[1]));

  Program program(gpu, dtype);
  tiling.define(program, scan.fold);
  lines.define_read(program, input, dtype);
  program.define("WRITE(line, j, value)", program.store(arrays[1], lines.offset(program, 1)));
  program.define("PARTIALS", program.pointer(partials, "Total"));
  program.set("EXCLUSIVE", scan.exclusive ? 1 : 0);
  program.define("ITEMS", std::to_string(scan_items));
  program.launch({"folds", "scan"}, tiling.groups());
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
  lines.define_read(program, {arrays.data(), count}, compute);
  program.define("WRITE(line, j, value)", program.store(arrays[count], lines.offset(program, count)));
  program.define("STEP", steps[static_cast<int>(recur.step)]);
  program.set_value("FIRST_STATE", first_state(recur.step));
  program.launch({"recurrence"}, ceil_div(lines.across.count(), group_size));
}

}  // namespace subgrad::detail::kernels::gpu
