// The calls that sum up each row and then write it: softmax, cross-entropy, the norm layers, and their gradients.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/lines.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace subgrad::detail::kernels::gpu {
namespace {

// The work is cut in the same way on every device, since that decides the bits of a sum. The counts suit an H100.
constexpr int64_t multiprocessors = 132;
constexpr int64_t groups_on_each = 4;
/// The elements that a work-item holds at a time along a row, and the packs that it holds down a column. With a
/// gradient beside them it holds half as many.
constexpr int64_t row_span = 32;
constexpr int64_t column_span = 8;
/// Items whose packs together are long enough for memory to serve them well.
constexpr int64_t neighbours = 8;
constexpr int64_t most_across_columns = 32;
/// A shorter row would waste too much of its first and last packs if it were ragged.
constexpr int64_t longest_never_ragged = 64;
/// A row of this many tiles is done sooner than two more launches would be. A group that only writes takes as many.
constexpr int64_t few_tiles = 4;
constexpr int64_t partials_for_each_lane = 4;
/// The most summaries that a work-item merges one after another, which bounds their rounding error.
constexpr int64_t longest_chain = 64;
constexpr int64_t pack_bytes = 16;
/// The most values of T that a `Summary` and a `Row` of the kernels have room for.
constexpr int64_t summary_size = 5;
constexpr int64_t row_size = 8;

/// An input whose packs can all be read whole. One that starts elsewhere, or whose buffer ends too soon, is copied.
class Packed {
 public:
  Packed(GpuBackend& gpu, const Array& input) : array_(input) {
    if (!input.present()) return;
    const int64_t size = item_size(input.dtype);
    const bool has_room =
        input.buffer != nullptr && input.offset() + round_up(input.numel() * size, pack_bytes) <= input.buffer->bytes;
    if (has_room && Program(gpu, DType::float32).is_aligned(input, pack_bytes / size)) return;
    array_ = copy_.emplace(input.shape(), input.dtype, &gpu);
    copy(gpu, array_, input);
  }

  const Array& array() const { return array_; }

 private:
  std::optional<Temporary> copy_;
  Array array_;
};

/// An op of source/rows.cl. Its arrays are contiguous, and all but `x` may be absent.
struct RowOp {
  const char* file;
  DType compute;
  /// Each index along the middle axis is a row.
  AroundAxis shape;
  Array x = {};
  Array g = {};
  Array out = {};
  /// Whether the results need a summary of the row.
  bool measures = true;
  /// Defines the macros of `file`.
  FunctionRef<void(Program&)> define;
  /// Whether a pack may lie across two rows.
  bool may_be_ragged = true;
  /// These lie along the row. One that is absent changes nothing.
  Array weights = {};
  Array biases = {};

  int64_t rows() const { return shape.size; }
  int64_t length() const { return shape.outer * shape.inner; }
  bool is_columns() const { return shape.inner == 1 && shape.outer > 1; }
};

/// How the elements are shared among work-groups and their items; see source/rows.cl and source/columns.cl.
struct Cut {
  int64_t pack = 1;
  int64_t items = 1;
  int64_t lanes = 1;
  bool ragged = false;
  int64_t tiles = 1;
  /// How many groups lie across the rows, and how many share each row.
  int64_t blocks = 1;
  int64_t splits = 1;
};

/// Into how many parts to cut `work`, so that `others` times as many make `wanted` groups and the chains stay short.
int64_t parts_of(int64_t work, int64_t others, int64_t wanted = groups_on_each * multiprocessors) {
  return std::clamp(wanted / others, ceil_div(work, longest_chain), work);
}

int64_t widest_pack(const RowOp& op) {
  int64_t pack = pack_bytes;
  for (const Array& array : {op.x, op.g, op.out}) {
    if (array.present()) pack = std::min<int64_t>(pack, pack_bytes / item_size(array.dtype));
  }
  return pack;
}

Cut cut_rows(const RowOp& op) {
  const int64_t length = op.length();
  Cut cut{.pack = widest_pack(op)};
  cut.ragged = op.may_be_ragged && length % cut.pack != 0 && length > longest_never_ragged;
  if (!cut.ragged) cut.pack = std::gcd(cut.pack, op.shape.inner);
  const int64_t packs = ceil_div(length + (cut.ragged ? cut.pack - 1 : 0), cut.pack);
  const int64_t most_items = std::min<int64_t>(row_span / (op.g.present() ? 2 : 1) / cut.pack, 16);
  const int64_t fewest_lanes = std::min(power_of_two_from(ceil_div(packs, 2)), neighbours);
  cut.lanes = std::clamp(power_of_two_from(ceil_div(packs, most_items)), fewest_lanes, group_size);
  // Few counts of items are used, since each is another kernel: 2, 3, 4, 6, 8, 12 and 16.
  const int64_t items = std::clamp<int64_t>(ceil_div(packs, cut.lanes), 2, most_items);
  cut.items = round_up(items, std::max<int64_t>(power_of_two_from(items) / 4, 1));
  cut.tiles = ceil_div(packs, cut.lanes * cut.items);
  cut.blocks = ceil_div(op.rows(), group_size / cut.lanes);
  cut.splits = cut.tiles > few_tiles ? parts_of(cut.tiles, cut.blocks) : 1;
  return cut;
}

Cut cut_columns(const RowOp& op, bool measures) {
  // To measure, an item keeps a summary for each column of its pack, so there are no more than for T.
  const int64_t pack_of_compute = pack_bytes / item_size(op.compute);
  Cut cut{.pack = std::gcd(measures ? pack_of_compute : std::max(widest_pack(op), pack_of_compute), op.rows())};
  cut.items = column_span / (op.g.present() ? 2 : 1) / ceil_div(cut.pack, pack_of_compute);
  cut.lanes = std::min(power_of_two_from(op.rows() / cut.pack), most_across_columns);
  cut.tiles = ceil_div(op.length(), group_size / cut.lanes * cut.items);
  cut.blocks = ceil_div(op.rows(), cut.lanes * cut.pack);
  cut.splits = parts_of(cut.tiles, cut.blocks);
  return cut;
}

/// What one launch does, and the arrays that it leaves for a later one or gets from an earlier one.
struct Stage {
  bool measures = false;
  /// How many partial summaries of each row it merges.
  int64_t folds = 0;
  bool concludes = false;
  bool writes = false;
  Array partials = {};
  Array conclusions = {};
  Array column_partials = {};
};

void define_row_packs(Program& program, const RowOp& op, int64_t pack) {
  const auto reader = [&](const char* name, const Array& array, const char* otherwise) {
    program.define(cat(name, "(values, offset)"),
                   array.present() ? cat("READ_PACK(values, ", type_of(array.dtype), ", ", program.pointer(array),
                                         " + (offset), ", converted("value", array.dtype, op.compute), ")")
                                   : cat("FILL_PACK(values, ", otherwise, ")"));
  };
  reader("READ_X", op.x, "0");
  reader("READ_G", op.g, "0");
  reader("READ_WEIGHTS", op.weights, "1");
  reader("READ_BIASES", op.biases, "-(T)0");
  if (!op.out.present()) return;
  constexpr const char* wholes[] = {"u16", "u32", "uint2", "uint4"};
  const char* const whole = wholes[std::countr_zero<uint64_t>(pack * item_size(op.out.dtype)) - 1];
  program.define("WRITE_OUT(values, inside, offset)",
                 cat("WRITE_PACK(values, inside, ", type_of(op.out.dtype), ", ", whole, ", ", program.pointer(op.out),
                     " + (offset), ", converted("value", op.compute, op.out.dtype), ")"));
}

void flag(Program& program, std::string_view name, bool holds) { program.define(name, holds ? "1" : "0"); }

void launch_stage(GpuBackend& gpu, const RowOp& op, const Cut& cut, const Stage& stage) {
  const bool reads = stage.measures || stage.writes;
  const bool by_columns = reads && op.is_columns();
  Program program(gpu, op.compute);
  op.define(program);
  if (reads) define_row_packs(program, op, cut.pack);
  flag(program, "MEASURES", stage.measures);
  flag(program, "FOLDS", stage.folds > 0);
  flag(program, "CONCLUDES", stage.concludes);
  flag(program, "WRITES", stage.writes);
  flag(program, "HELD", cut.tiles == 1 && !by_columns);
  flag(program, "RAGGED", cut.ragged);
  flag(program, "WEIGHS_G", op.g.present() && (op.weights.present() || stage.column_partials.present()));
  flag(program, "SUMS_COLUMNS", stage.column_partials.present());
  program.define("PACK", std::to_string(cut.pack));
  program.define("ITEMS", std::to_string(cut.items));
  program.define("SPAN", std::to_string(by_columns ? cut.items : cut.items * cut.pack));
  program.define("LOG_LANES", cat("((int)", program.bits(std::countr_zero<uint64_t>(cut.lanes)), ")"));
  program.define("LANES", "(1 << LOG_LANES)");
  program.set("ROWS", op.rows());
  program.set("LENGTH", op.length());
  program.set("TILES", cut.tiles);
  program.set("BLOCKS", cut.blocks);
  program.set("SPLITS", cut.splits);
  program.set("PARTS", stage.folds);
  if (reads && !by_columns && op.shape.outer > 1) {
    // The row is made of runs, and no pack lies in two of them.
    const Program::Divisor run = program.divisor(op.shape.inner);
    program.define("OFFSET(index, j)",
                   cat("((", run.quotient("j"), " * (ROWS - 1) + (index)) * ", run.value, " + (j))"));
  } else {
    program.define("OFFSET(index, j)", "((index) * LENGTH + (j))");
  }
  program.define("PARTIALS", program.pointer(stage.partials, "Summary"));
  program.define("CONCLUSIONS", program.pointer(stage.conclusions, "Row"));
  program.define("COLUMN_PARTIALS", program.pointer(stage.column_partials, "Summary"));
  program.launch({op.file, "packs", "summaries", by_columns ? "columns" : "rows"}, cut.blocks * cut.splits);
}

/// Merges `parts` summaries for each row, and concludes it.
void fold(GpuBackend& gpu, const RowOp& op, const Array& partials, int64_t parts, const Array& conclusions) {
  Cut cut{.lanes = std::min(power_of_two_from(ceil_div(parts, partials_for_each_lane)), group_size)};
  cut.blocks = ceil_div(op.rows(), group_size / cut.lanes);
  launch_stage(gpu, op, cut, {.folds = parts, .concludes = true, .partials = partials, .conclusions = conclusions});
}

/// Runs the op in one launch or in three. `of_columns` is an op whose rows are the columns of this one. It is given the
/// sums that are taken down them on the way.
void run(GpuBackend& gpu, RowOp op, const RowOp* of_columns = nullptr) {
  const Packed inputs[] = {{gpu, op.x}, {gpu, op.g}, {gpu, op.weights}, {gpu, op.biases}};
  op.x = inputs[0].array();
  op.g = inputs[1].array();
  op.weights = inputs[2].array();
  op.biases = inputs[3].array();
  Cut cut = op.is_columns() ? cut_columns(op, op.measures || of_columns != nullptr) : cut_rows(op);
  Stage last{.measures = op.measures, .concludes = true, .writes = op.out.present()};

  std::optional<Temporary> conclusions;
  if (op.measures && (cut.splits > 1 || op.is_columns() || (of_columns != nullptr && cut.tiles > 1))) {
    const Temporary partials({cut.splits, op.rows(), summary_size}, op.compute, &gpu);
    launch_stage(gpu, op, cut, {.measures = true, .partials = partials});
    last = {.writes = last.writes, .conclusions = conclusions.emplace(Shape{op.rows(), row_size}, op.compute, &gpu)};
    fold(gpu, op, partials, cut.splits, last.conclusions);
    if (!last.writes) return;
    if (op.is_columns() && of_columns == nullptr) cut = cut_columns(op, false);
  }
  if (of_columns == nullptr) {
    if (!last.measures) cut.splits = std::max(cut.splits, ceil_div(cut.tiles, few_tiles));
    return launch_stage(gpu, op, cut, last);
  }

  // All these groups should run at once, and the sums take registers.
  cut.splits = cut.tiles;
  cut.blocks = parts_of(cut.blocks, cut.splits, (cut.items * cut.pack <= 12 ? 3 : 2) * multiprocessors);
  const Temporary partials({cut.blocks, op.length(), 2}, op.compute, &gpu);
  last.column_partials = partials;
  launch_stage(gpu, op, cut, last);
  fold(gpu, *of_columns, partials, cut.blocks, Temporary({op.length(), row_size}, op.compute, &gpu));
}

AroundAxis rows_of(const Array& x) {
  const int64_t length = x.shape().empty() ? 1 : x.shape().back();
  return {1, x.numel() / length, length};
}

void define_scores(Program& program, const char* op, const Array& scores, bool log, bool smooths = false) {
  program.define(op);
  if (item_size(scores.dtype) == 2) program.define("SCORES_ARE_HALVES");
  flag(program, "LOG", log);
  flag(program, "SMOOTHS", smooths);
}

void define_labels(Program& program, const CrossEntropy& kernel, const Call& call, const Array& normalizers) {
  program.define("LABELS", program.pointer(call.inputs[1]));
  program.define("NORMALIZERS", program.pointer(normalizers));
  program.set_value("SMOOTHING", kernel.smoothing);
  program.set_value("PER_CLASS", 1 / static_cast<double>(call.inputs[0].shape().back()));
}

/// Defines `name(i)` as an element of a vector, or as `otherwise` if that is absent.
void define_getter(Program& program, const char* name, const Array& vector, DType compute, const char* otherwise = "") {
  program.define(cat(name, "(i)"), vector.present() ? program.load(vector, "i", compute) : otherwise);
}

void define_setter(Program& program, const char* name, const Array& vector) {
  program.define(cat(name, "(i, new_value)"),
                 vector.present() ? cat("{ const T value = new_value; ", program.store(vector, "i"), "; }") : "");
}

void define_norm(Program& program, const Normalize& norm, const Array& weight, const Array& statistics) {
  flag(program, "ALONG_INNER", norm.along_inner);
  flag(program, "CENTRES", norm.source == Statistics::moments);
  flag(program, "GIVEN", norm.source == Statistics::given);
  program.define("STATISTICS", program.pointer(statistics));
  define_getter(program, "WEIGHT_OF_GROUP", norm.along_inner ? Array{} : weight, statistics.dtype, "1");
}

void define_tracking(Program& program, const Call& call, DType compute, int64_t count) {
  const auto share = only_element(call.inputs[3]).as<double>();
  define_getter(program, "RUNNING_MEAN", call.outputs[2], compute);
  define_setter(program, "SET_RUNNING_MEAN", call.outputs[2]);
  define_getter(program, "RUNNING_VARIANCE", call.outputs[3], compute);
  define_setter(program, "SET_RUNNING_VARIANCE", call.outputs[3]);
  program.define("BATCHES", program.pointer(call.outputs[4]));
  program.set_value("KEEP", 1 - share);
  program.set_value("TAKE", share);
  program.set_value("TAKE_UNBIASED", share * static_cast<double>(count) / static_cast<double>(count - 1));
}

}  // namespace

void plan(GpuBackend& gpu, const Softmax& kernel, const Call& call) {
  const Array& x = call.inputs[0];
  run(gpu, {.file = "softmax",
            .compute = compute_dtype(x.dtype),
            .shape = rows_of(x),
            .x = x,
            .out = call.outputs[0],
            .define = [&](Program& program) { define_scores(program, "SOFTMAX", x, kernel.log); }});
}

void plan(GpuBackend& gpu, const SoftmaxGradient& kernel, const Call& call) {
  const Array& y = call.inputs[0];
  const auto define = [&](Program& program) {
    define_scores(program, "SOFTMAX_GRADIENT", y, kernel.log);
    const bool has_logarithms = kernel.log && y.dtype == compute_dtype(y.dtype);
    program.define("PEAK", cat("REAL(", text(has_logarithms ? log_softmax_peak : softmax_peak), ")"));
  };
  run(gpu, {.file = "softmax",
            .compute = compute_dtype(y.dtype),
            .shape = rows_of(y),
            .x = y,
            .g = call.inputs[1],
            .out = call.outputs[0],
            .define = define});
}

void plan(GpuBackend& gpu, const CrossEntropy& kernel, const Call& call) {
  const Array& x = call.inputs[0];
  const Array& losses = call.outputs[0];
  if (x.numel() == 0) return plan(gpu, Fill{0}, call);
  const auto define = [&](Program& program) {
    define_scores(program, "CROSS_ENTROPY", x, false, kernel.smoothing != 0);
    define_labels(program, kernel, call, call.outputs[1]);
    define_getter(program, "SCORE", x, losses.dtype);
    program.define("LOSSES", program.pointer(losses));
  };
  run(gpu, {.file = "softmax", .compute = losses.dtype, .shape = rows_of(x), .x = x, .define = define});
}

void plan(GpuBackend& gpu, const CrossEntropyGradient& kernel, const Call& call) {
  const Array& x = call.inputs[0];
  const Array& normalizers = call.inputs[2];
  const auto define = [&](Program& program) {
    define_scores(program, "CROSS_ENTROPY_GRADIENT", x, false);
    define_labels(program, kernel, call, normalizers);
    define_getter(program, "UPSTREAM", call.inputs[3], normalizers.dtype);
  };
  run(gpu, {.file = "softmax",
            .compute = normalizers.dtype,
            .shape = rows_of(x),
            .x = x,
            .out = call.outputs[0],
            .measures = false,
            .define = define});
}

void plan(GpuBackend& gpu, const Normalize& norm, const Call& call) {
  const Array& statistics = call.outputs[1];
  const Array& weight = call.inputs[1];
  const Array& bias = call.inputs[2];
  const DType compute = statistics.dtype;
  const bool given = norm.source == Statistics::given;
  const auto define = [&](Program& program) {
    program.define("NORMALIZE");
    define_norm(program, norm, weight, statistics);
    define_getter(program, "BIAS_OF_GROUP", norm.along_inner ? Array{} : bias, compute, "-(T)0");
    program.set_value("EPS", norm.eps);
    program.set_value("ROOT_OF_EPS", std::sqrt(norm.eps));
    if (given) {
      define_getter(program, "GIVEN_MEAN", call.inputs[3], compute);
      define_getter(program, "GIVEN_VARIANCE", call.inputs[4], compute);
    } else if (call.outputs.size() > 2) {
      define_tracking(program, call, compute, norm.shape.outer * norm.shape.inner);
    }
  };
  run(gpu, {.file = "normalize",
            .compute = compute,
            .shape = norm.shape,
            .x = call.inputs[0],
            .out = call.outputs[0],
            .measures = !given,
            .define = define,
            .may_be_ragged = false,
            .weights = norm.along_inner ? weight : Array{},
            .biases = norm.along_inner ? bias : Array{}});
}

void plan(GpuBackend& gpu, const NormalizeGradient& norm, const Call& call) {
  const Array& weight = call.inputs[1];
  const Array& statistics = call.inputs[2];
  const bool wants_parameters = call.outputs[1].present() || call.outputs[2].present();
  const auto define_sums = [&](Program& program, bool are_gradients) {
    program.set_value("PER_COUNT", 1 / static_cast<double>(norm.shape.outer * norm.shape.inner));
    define_setter(program, "SET_WEIGHT_GRADIENT", are_gradients ? call.outputs[1] : Array{});
    define_setter(program, "SET_BIAS_GRADIENT", are_gradients ? call.outputs[2] : Array{});
  };
  const auto define = [&](Program& program) {
    define_norm(program, norm, weight, statistics);
    define_sums(program, !norm.along_inner);
  };
  const auto define_columns = [&](Program& program) {
    flag(program, "CENTRES", false);
    flag(program, "GIVEN", false);
    define_sums(program, true);
  };
  const RowOp of_columns{
      .file = "normalize", .compute = statistics.dtype, .shape = {1, norm.shape.inner, 1}, .define = define_columns};
  run(gpu,
      {.file = "normalize",
       .compute = statistics.dtype,
       .shape = norm.shape,
       .x = call.inputs[0],
       .g = call.inputs[3],
       .out = call.outputs[0],
       .measures = norm.source != Statistics::given || wants_parameters,
       .define = define,
       .may_be_ragged = false,
       .weights = norm.along_inner ? weight : Array{}},
      norm.along_inner && wants_parameters ? &of_columns : nullptr);
}

}  // namespace subgrad::detail::kernels::gpu
