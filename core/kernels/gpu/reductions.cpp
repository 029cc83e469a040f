// The calls that fold each line of elements into one.

#include <subgrad/core/kernels/gpu/lines.hpp>
#include <subgrad/core/kernels/gpu/packs.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <algorithm>
#include <numeric>

namespace subgrad::detail::kernels::gpu {
namespace {

struct Reduction {
  Fold fold;
  DType compute;
  /// They declare the `term` of the fold, from the inputs and the term's place j.
  std::string statements;
  NamedInputs inputs;
  double divisor = 1;

  SmallVector<Array, max_map_inputs> arrays() const {
    SmallVector<Array, max_map_inputs> arrays;
    for (const MapInput& input : inputs) arrays.push_back(input.array);
    return arrays;
  }
};

std::string term_of(std::string_view expression) { return cat("const T term = (", expression, ");"); }

/// Defines what becomes of each line's `value`.
using Finish = FunctionRef<void(Program&, Lines&)>;

/// What a work-item loads at a time: `rounds` packs, each of `run` elements of one line or of one from `width` lines.
struct Batch {
  int64_t run = 1;
  int64_t width = 1;
  int64_t rounds = 8;
};

Batch batch_for(const Reduction& how, const Lines& lines) {
  if (lines.across.count() * lines.along.count() < fewest_packed_elements) return {};
  // Each line of a pack takes registers for its total.
  const bool along_rows = lines.run_along_rows();
  const bool has_small_totals = how.fold == Fold::sum && how.compute == DType::float32;
  const int64_t most = std::min<int64_t>(pack_size(how.arrays()), along_rows || has_small_totals ? 8 : 4);
  const Walk::Axis& fastest = (along_rows ? lines.along : lines.across).axes().back();
  const int64_t pack = fastest.strides[0] == 1 ? std::gcd(most, fastest.size) : 1;
  Batch batch{along_rows ? pack : 1, along_rows ? 1 : pack};
  if (pack > 2) batch.rounds = 4;
  if (how.inputs.size() > max_map_inputs) batch.rounds = 2;
  while (batch.rounds / 2 * batch.run >= lines.along.count()) batch.rounds /= 2;
  return batch;
}

/// One launch of source/reduce.cl, over the inputs or else over the totals that the last one left in `earlier`.
void reduce_pass(GpuBackend& gpu, const Reduction& how, Lines lines, const Batch& batch, const Tiling& tiling,
                 const Array& earlier, const Array& partials, Finish finish) {
  Program program(gpu, how.compute);
  tiling.define(program, how.fold);
  const bool packs_lines = batch.width > 1;
  const Packs packs(program, batch.run * batch.width, packs_lines ? lines.across : lines.along,
                    packs_lines ? &lines.along : &lines.across);
  std::string inputs;
  for (size_t k = 0; k < how.inputs.size(); ++k) {
    const MapInput& input = how.inputs[k];
    if (earlier.present()) program.leave_uncounted(input.array);
    inputs +=
        packs.input({input.name, input.dtype, input.array, k}, lines.offset(program, k, "LINE_OF(e)", "PLACE_OF(e)"));
  }
  program.define("INPUTS(F)", inputs);
  program.define("WIDTH", std::to_string(batch.width));
  program.define("ROUNDS", std::to_string(batch.rounds));
  program.define("BATCH", std::to_string(batch.rounds * batch.run));
  program.define("STATEMENTS", how.statements);
  program.set("IS_SECOND_PASS", earlier.present() ? 1 : 0);
  program.define("EARLIER", program.pointer(earlier, "Total"));
  program.define("PARTIALS", program.pointer(partials, "Total"));
  program.set_value("DIVISOR", how.divisor);
  finish(program, lines);
  program.launch({"functions", "packs", "folds", "reduce"}, tiling.groups());
}

void reduce(GpuBackend& gpu, const Reduction& how, const Lines& lines, Finish finish) {
  const Batch batch = batch_for(how, lines);
  Tiling tiling(lines.across.count() / batch.width, lines.along.count() / batch.run, lines.run_along_rows(),
                batch.rounds);
  tiling.split(8 * wanted_groups);
  if (tiling.splits() == 1) return reduce_pass(gpu, how, lines, batch, tiling, {}, {}, finish);
  const Temporary partials({tiling.partial_bytes() * batch.width}, DType::uint8, &gpu);
  reduce_pass(gpu, how, lines, batch, tiling, {}, partials, finish);
  reduce_pass(gpu, how, lines, batch, Tiling(tiling.lines, tiling.splits(), true, 1), partials, {}, finish);
}

auto writing_to(const Array& out) {
  return
      [&out](Program& program, Lines& /*lines*/) { program.define("WRITE(line, value)", program.store(out, "line")); };
}

/// The reduced axes are taken in the order in which the first array lies in memory.
Lines lines_over(AxisSet axes, std::span<const Array> arrays) {
  const Shape shape = common_shape(arrays);
  Ints order = axes.list();
  if (const Layout& first = *arrays[0].layout; first.rank() == shape.size()) sort_by_strides(order, first);
  return {shape, axes, order, arrays};
}

/// Into the contiguous `out`.
void reduce_into(GpuBackend& gpu, const Reduction& how, AxisSet axes, const Array& out) {
  reduce(gpu, how, lines_over(axes, how.arrays()), writing_to(out));
}

/// A minimum or maximum notes for its gradient where each extreme of `x` lies: one more than its flat index, or minus
/// the count of the elements that tie.
DType note_dtype(const Array& x) { return x.numel() < INT32_MAX ? DType::int32 : DType::int64; }

}  // namespace

void total_chunks(GpuBackend& gpu, Fold fold, const Array& x, const Lines& lines, const Tiling& tiling,
                  const Array& partials) {
  reduce_pass(gpu, {fold, x.dtype, term_of("x"), named({&x, 1}, x.dtype)}, lines, {}, tiling, {}, partials,
              writing_to(x));
}

void fold_statements(GpuBackend& gpu, const Reduce& reduce, std::string_view statements, const Array& out,
                     NamedInputs inputs) {
  // A reduction follows the memory of its first input, which must not be one that is broadcast.
  std::ranges::stable_sort(inputs, std::greater(), [](const MapInput& input) { return bytes_of(input.array); });
  reduce_into(gpu, {reduce.fold, reduce.compute, std::string(statements), std::move(inputs), reduce.divisor},
              reduce.axes, out);
}

int64_t GpuBackend::workspace_size(const Reduce& reduce, const Array& x) const {
  if (x.numel() == 0) return 0;
  return ceil_div(numel(reduced_shape(x.shape(), reduce.axes, true)) * item_size(note_dtype(x)), item_size(x.dtype));
}

void plan(GpuBackend& gpu, const Reduce& kernel, const Call& call) {
  const Array& out = call.outputs[0];
  const Array& x = call.inputs[0];
  const DType compute = kernel.fold != Fold::product ? compute_dtype(kernel.compute)
                        : is_floating(out.dtype)     ? gpu.widest_float()
                                                     : DType::int64;
  const Reduction how{kernel.fold, compute, term_of("x"), named(call.inputs, compute), kernel.divisor};
  if (call.outputs.size() == 1 || !call.outputs[1].present()) return reduce_into(gpu, how, kernel.axes, out);

  const Layout flat(x.shape());
  const Array arrays[] = {x, x.viewed(flat)};
  Array notes = call.outputs[1];
  notes.dtype = note_dtype(x);
  reduce(gpu, how, lines_over(kernel.axes, arrays), [&](Program& program, Lines& lines) {
    writing_to(out)(program, lines);
    program.integer(x.numel());
    program.define("NOTES", program.pointer(notes));
    program.define("FLAT_INDEX(line, j)", lines.offset(program, 1));
  });
}

void plan(GpuBackend& gpu, const ExtremeGradient& gradient, const Call& call) {
  const Array& dx = call.outputs[0];
  const Array& extremes = call.inputs[1];
  const DType compute = compute_dtype(dx.dtype);
  const DType dtype = note_dtype(dx);
  std::optional<Temporary> counts;
  if (!call.inputs[3].present()) {
    reduce_into(gpu, {Fold::sum, dtype, term_of("-(T)IS_HIT(x, y)"), named(call.inputs.first(2), compute)},
                gradient.axes, counts.emplace(extremes.shape(), dtype, &gpu));
  }
  Array notes = (counts ? counts->array() : call.inputs[3]).viewed(*extremes.layout);
  notes.dtype = dtype;
  const MapInput inputs[] = {{"g", compute, call.inputs[2]},
                             {"note", dtype, notes},
                             {"x", compute, call.inputs[0], true},
                             {"extreme", compute, extremes, true}};
  map(gpu, cat("note > 0 ? (i + 1 == note ? g : 0) : !IS_HIT(x, extreme) ? 0 : g", gradient.split ? " / (T)-note" : ""),
      compute, dx, inputs, "note < 0");
}

void plan(GpuBackend& gpu, const MapSum& sum, const Call& call) {
  fold_statements(gpu, {Fold::sum, sum.compute, sum.axes}, term_of(expression_of(sum.op)), call.outputs[0],
                  named(call.inputs, sum.compute));
}

void plan(GpuBackend& gpu, const Dot& /*dot*/, const Call& call) {
  const Layout flat({call.inputs[0].numel()});
  const Array inputs[] = {call.inputs[0].viewed(flat), call.inputs[1].viewed(flat)};
  if (flat.numel() == 0) return plan(gpu, Fill{0}, call);
  reduce_into(gpu, {Fold::sum, DType::float64, term_of("x * y"), named(inputs, DType::float64)}, only_axis(0),
              call.outputs[0]);
}

void plan(GpuBackend& gpu, const Find& find, const Call& call) {
  const Array& x = call.inputs[0];
  const Layout kept(reduced_shape(x.shape(), only_axis(find.axis), true));
  const Array inputs[] = {x, call.inputs[1].viewed(kept)};
  reduce(gpu, {Fold::min, DType::int64, term_of("IS_HIT(x, y) ? (i64)j : I64_MAX"), named(inputs, x.dtype)},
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
  reduce(gpu, {Fold::min, DType::int64, term_of("x >= y && x <= z ? I64_MAX : (i64)j"), named(inputs, x.dtype)},
         Lines(x.shape(), all, all.list(), inputs), [&](Program& program, Lines& /*lines*/) {
           program.set("CHECK", number);
           program.define("FAULT", program.pointer(fault));
           program.define("BITS_OF_X", is_floating(x.dtype) ? "(i64)f64_bits(x)" : "x");
         });
}

}  // namespace subgrad::detail::kernels::gpu
