// The pools. Under most rules for ties, a first launch marks each window with the tap that is chosen or with the number
// of its maxima. The adjoint then has each element collect from the windows that hold it, and so needs no atomics.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/packs.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <algorithm>
#include <bit>
#include <numeric>

namespace subgrad::detail::kernels::gpu {
namespace {

/// A sum of more terms than this is taken in the widest float.
constexpr int64_t longest_narrow_sum = 32;

/// Such a window is written into the kernel, whose loops then unroll.
bool is_small(const Window& window) {
  return std::max(window.rows.taps, window.cols.taps) <= 3 && std::max(window.rows.stride, window.cols.stride) <= 2;
}

DType dtype_of_marks(const Window& window) {
  return window.taps() <= UINT8_MAX ? DType::uint8 : window.taps() <= INT32_MAX ? DType::int32 : DType::int64;
}

/// One launch of a call. Row-major planes count as images of one channel.
class PoolProgram {
 public:
  PoolProgram(GpuBackend& gpu, const Window& window, const Call& call)
      : program_(gpu, compute_dtype(call.outputs[0].dtype)), window_(window) {
    const Array& out = call.outputs[0];
    const Shape& shape = out.shape();
    const int64_t channels = out.layout->is_channels_last() ? shape[1] : 1;
    // A work-item takes as many channels as it can load at once.
    int64_t width = std::gcd(channels, pack_size(call.outputs));
    for (const std::span<const Array> arrays : {call.outputs, call.inputs}) {
      for (const Array& array : arrays) {
        while (width > 1 && array.present() && !program_.is_aligned(array, width)) width /= 2;
      }
    }
    packs_of_plane_ = out.numel() / (shape[shape.size() - 2] * shape.back()) / width;
    program_.define("WIDTH", std::to_string(width));
    set_divisor("PACKS", channels / width);
    program_.define("STORED", type_of(out.dtype));
    program_.define("MARK", type_of(dtype_of_marks(window)));
    program_.define("WIDEN(x)", converted("(x)", out.dtype, compute_dtype(out.dtype)));
    program_.define("NARROW(x)", converted("(x)", compute_dtype(out.dtype), out.dtype));
    program_.define("IS_SMALL", is_small(window) ? "1" : "0");
    describe("ROW", window.rows);
    describe("COL", window.cols);
    program_.set("AREA", window.taps());
  }

  void bind(const char* name, const Array& array) {
    if (array.present()) program_.define(name, program_.pointer(array));
  }

  /// A work-item for each window does the `job`.
  void fold_windows(const char* job) {
    program_.define(job);
    launch("pool_fold", window_.rows.positions, window_.cols.positions, span_of(window_.rows) * span_of(window_.cols));
  }

  /// A work-item takes a cell of the padded plane, whose elements lie in the same few windows.
  void spread() {
    const auto cells = [&](const char* axis_name, const WindowAxis& axis) {
      const int64_t cell = is_small(window_) ? axis.stride : 1;
      program_.define(cat(axis_name, "_CELL"), std::to_string(cell));
      set_setting(cat(axis_name, "_OVERLAP"), overlap_of(axis));
      return ceil_div(axis.padding % cell + axis.size, cell);
    };
    const int64_t rows = cells("ROW", window_.rows);
    const int64_t cols = cells("COL", window_.cols);
    launch("pool_spread", rows, cols, overlap_of(window_.rows) * overlap_of(window_.cols));
  }

  void weigh_by(PoolWeights weights) {
    constexpr const char* names[] = {"MEAN", "SPLIT_MAXIMA", "FIRST_MAXIMUM", "LAST_MAXIMUM", "ALL_MAXIMA"};
    program_.define(names[static_cast<size_t>(weights)]);
    program_.set_value("SHRINK", 1 / static_cast<double>(std::bit_ceil<uint64_t>(window_.taps())));
  }

 private:
  /// The most elements in one window, and the most windows over one element.
  int64_t span_of(const WindowAxis& axis) const {
    return is_small(window_) ? axis.taps : std::min(axis.taps, axis.size);
  }
  int64_t overlap_of(const WindowAxis& axis) const {
    const int64_t count = ceil_div(axis.taps, axis.stride);
    return is_small(window_) ? count : std::min(count, axis.positions);
  }

  void set_setting(const std::string& name, int64_t value) {
    program_.define(name, is_small(window_) ? std::to_string(value) : program_.integer(value));
  }

  /// It also defines the division by that count.
  void set_divisor(const char* name, int64_t count) {
    const Program::Divisor divisor = program_.divisor(count);
    program_.define(name, divisor.value);
    program_.define(cat("OVER_", name, "(n)"), divisor.quotient("(n)"));
  }

  void describe(const char* axis_name, const WindowAxis& axis) {
    program_.set(cat(axis_name, "_SIZE"), axis.size);
    program_.set(cat(axis_name, "_POSITIONS"), axis.positions);
    program_.set(cat(axis_name, "_PADDING"), axis.padding);
    set_setting(cat(axis_name, "_TAPS"), axis.taps);
    set_setting(cat(axis_name, "_STRIDE"), axis.stride);
    set_setting(cat(axis_name, "_SPAN"), span_of(axis));
  }

  /// On a grid of work-items for each pack of each image, which each add up to `terms` numbers.
  void launch(const char* file, int64_t rows, int64_t cols, int64_t terms) {
    const int64_t items = packs_of_plane_ * rows * cols;
    spend_work(items, ceil_div(terms, 8));
    program_.define("TOTAL", terms > longest_narrow_sum ? "widest_float" : "T");
    program_.set("ITEMS", items);
    set_divisor("GRID_ROWS", rows);
    set_divisor("GRID_COLS", cols);
    program_.launch({"pool", file}, ceil_div(items, group_size));
  }

  Program program_;
  Window window_;
  int64_t packs_of_plane_;  // in all the images
};

}  // namespace

void plan(GpuBackend& gpu, const MaxPool& pool, const Call& call) {
  PoolProgram program(gpu, pool.window, call);
  program.bind("PLANES", call.inputs[0]);
  program.bind("OUT", call.outputs[0]);
  program.fold_windows("FIND_MAXIMA");
}

void plan(GpuBackend& gpu, const WeightedPool& pool, const Call& call) {
  const Array& maxima = call.inputs[2];
  std::optional<Temporary> marks;
  if (pool.weights != PoolWeights::mean && pool.weights != PoolWeights::all_maxima)
    marks.emplace(maxima.shape(), dtype_of_marks(pool.window), &gpu);
  const auto new_program = [&] {
    PoolProgram program(gpu, pool.window, call);
    program.weigh_by(pool.weights);
    program.bind("PLANES", call.inputs[1]);
    program.bind("MAXIMA", maxima);
    if (marks) program.bind("MARKS", *marks);
    return program;
  };
  if (marks) new_program().fold_windows("FIND_MARKS");
  PoolProgram program = new_program();
  program.bind("IN", call.inputs[0]);
  program.bind("OUT", call.outputs[0]);
  pool.adjoint ? program.spread() : program.fold_windows("FIND_SUMS");
}

}  // namespace subgrad::detail::kernels::gpu
