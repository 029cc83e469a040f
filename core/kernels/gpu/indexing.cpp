// The calls that move elements by index: gather, scatter and sort.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <bit>

namespace subgrad::detail::kernels::gpu {
namespace {

// A scatter gives each line to one work-item if the lines are this short, or so many that they fill the device
// and need no wider totals.
constexpr int64_t longest_serial_line = 32;
constexpr int64_t lines_that_fill_a_device = 1 << 16;
/// The most bytes in an `Entry` of source/sort.cl.
constexpr int64_t entry_bytes = 16;

/// The offset of element j along `axis`, in the line that the walk's flat index `line` names.
std::string offset_in_line(Program& program, Walk& lines, size_t k, const Array& array, size_t axis) {
  const std::string start = lines.offset(program, k, "line");
  return cat(start, " + (j) * ", program.integer(array.shape()[axis] == 1 ? 0 : array.layout->strides()[axis]));
}

/// Fills the contiguous `out` with the first indices of the stable order of each line of `x` along `axis`, line after
/// line. A negative key counts as `wrap` more.
void sort_lines(GpuBackend& gpu, const Array& out, const Array& x, size_t axis, bool descending, int64_t wrap = 0) {
  const Walk across(x.shape(), axes_except(x.layout->rank(), only_axis(axis)), {&x, 1});
  const int64_t length = x.shape()[axis];
  const Temporary even({length > 2 ? x.numel() * entry_bytes : 0}, DType::uint8, &gpu);
  const Temporary odd({length > 4 ? x.numel() * entry_bytes : 0}, DType::uint8, &gpu);
  const Array* to = &even.array();
  const Array* from = &odd.array();
  for (int64_t width = 1; width == 1 || width < length; width *= 2, std::swap(to, from)) {
    spend_work(x.numel(), std::bit_width(static_cast<uint64_t>(width)));
    Program program(gpu, x.dtype);
    Walk lines = across;
    program.define("STORED_KEY(line, j)", program.load(x, offset_in_line(program, lines, 0, x, axis), x.dtype));
    program.set_value("WRAP", wrap);
    program.define("INPUT_KEY(line, j)", "(STORED_KEY(line, j) + (STORED_KEY(line, j) < 0 ? WRAP : 0))");
    program.set("LINES", lines.count());
    program.set("LENGTH", length);
    program.set("WIDTH", width);
    program.set("KEPT", out.numel() / lines.count());
    program.set("DESCENDING", descending ? 1 : 0);
    program.define("FROM", program.pointer(*from, "Entry"));
    program.define("TO", program.pointer(*to, "Entry"));
    program.define("OUT", program.pointer(out));
    program.launch({"sort"}, ceil_div(x.numel(), group_size));
  }
}

}  // namespace

void plan(GpuBackend& gpu, const Gather& gather, const Call& call) {
  const Array& out = call.outputs[0];
  const Array& x = call.inputs[0];
  const Array& index = call.inputs[1];
  const Layout first_slice = x.layout->narrowed(gather.axis, 1);
  const Array arrays[] = {out, x.viewed(first_slice), index};
  Walk walk(out.shape(), axes_except(out.layout->rank()), arrays);
  Program program(gpu, x.dtype);
  program.set("COUNT", walk.count());
  program.set("SIZE", x.shape()[gather.axis]);
  program.set("STRIDE", x.layout->strides()[gather.axis]);
  program.define("WRITE(i, value)", program.store(out, walk.offset(program, 0, "i")));
  program.define("SOURCE(i, k)", program.load(x, cat(walk.offset(program, 1, "i"), " + (k) * STRIDE"), x.dtype));
  program.define("INDEX(i)", program.load(index, walk.offset(program, 2, "i"), DType::int64));
  program.launch({"gather"}, ceil_div(walk.count(), group_size));
}

void plan(GpuBackend& gpu, const Scatter& scatter, const Call& call) {
  const size_t axis = scatter.axis;
  const Array& out = call.outputs[0];
  const Array& source = call.inputs[0];
  const Array& index = call.inputs[1];
  if (source.numel() == 0) return;
  const int64_t length = source.shape()[axis];
  const bool adds = scatter.fold == Fold::sum;
  const bool sorts = length > longest_serial_line &&
                     ((adds && out.dtype == DType::float32) || source.numel() / length < lines_that_fill_a_device);

  // Lines that share their indices, as the columns of an embedding's gradient do, are sorted once.
  const Layout distinct = index.layout->without_repeats();
  Shape shape = distinct.shape();
  shape[axis] = length;
  Strides strides = shape;
  strides[axis] = 1;
  int64_t step = length;
  for (size_t k = shape.size(); k-- > 0;) {
    if (k != axis) strides[k] = std::exchange(step, step * shape[k]);
  }
  const Layout by_lines(shape, strides);
  const Temporary sorted({sorts ? by_lines.numel() : 0}, DType::int64, &gpu);
  const Array order = sorts ? sorted.array().viewed(by_lines) : Array{};
  if (sorts) sort_lines(gpu, sorted, index.viewed(Layout(shape, distinct.strides())), axis, false, out.shape()[axis]);

  const Array arrays[] = {out, source, index, order};
  Walk lines(source.shape(), axes_except(shape.size(), only_axis(axis)), arrays);
  Program program(gpu, out.dtype);
  const auto element = [&](size_t k) {
    return program.load(arrays[k], offset_in_line(program, lines, k, arrays[k], axis), arrays[k].dtype);
  };
  program.set("LINES", lines.count());
  program.set("LENGTH", length);
  program.set("SIZE", out.shape()[axis]);
  constexpr const char* folds[] = {"(a) + (b)", "lesser(a, b)", "greater(a, b)", "(a) * (b)"};
  program.define("FOLD(a, b)", cat("(", scatter.fold ? folds[static_cast<int>(*scatter.fold)] : "b", ")"));
  if (adds || scatter.fold == Fold::product) program.define("IS_ARITHMETIC");
  program.define("TARGET(line, j)", element(0));
  program.define("WRITE(line, j, value)", program.store(out, offset_in_line(program, lines, 0, out, axis)));
  program.define("SOURCE(line, j)", element(1));
  program.define("INDEX(line, j)", element(2));
  if (sorts) program.define("ORDER(line, j)", cat("((idx)", element(3), ")"));
  program.launch({"scatter"}, ceil_div(sorts ? source.numel() : lines.count(), group_size));
}

void plan(GpuBackend& gpu, const Sort& sort, const Call& call) {
  sort_lines(gpu, call.outputs[0], call.inputs[0], call.inputs[0].layout->rank() - 1, sort.descending);
}

}  // namespace subgrad::detail::kernels::gpu
