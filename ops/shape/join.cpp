#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

/// An untracked view of `size` elements along `axis`, from `start` on.
Tensor piece_of(const Tensor& x, size_t axis, int64_t start, int64_t size) {
  return view_of(x, layout_of(x).narrowed(axis, size), start * x.strides()[axis]);
}

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t total = 0;
  if (__builtin_add_overflow(a, b, &total)) fail<ShapeError>("the sum of the sizes ", a, " and ", b, " overflows");
  return total;
}

DType common_dtype(const std::vector<Tensor>& parts) {
  if (parts.empty()) fail<ValueError>("there are no tensors to join");
  DType dtype = parts.front().dtype();
  for (const Tensor& part : parts) dtype = promote(dtype, part.dtype());
  return dtype;
}

/// Gives each wanted input its piece of the gradient.
void give_pieces(Backward& b, const std::vector<Tensor>& pieces) {
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (b.wants(i)) b.give(i, cast(pieces[i], b.spec(i).dtype));
  }
}

/// Whether `pieces` already lie in memory as those of one row-major tensor of that shape, cut along `axis`.
bool lie_joined(const std::vector<Tensor>& pieces, size_t axis, const Shape& shape) {
  const Layout whole(shape);
  const auto& first = body_of(pieces.front());
  int64_t bytes = 0;
  for (const Tensor& piece : pieces) {
    if (piece.numel() == 0 || body_of(piece).storage.get() != first.storage.get() ||
        body_of(piece).data - first.data != bytes)
      return false;
    for (size_t i = 0; i < shape.size(); ++i) {
      if (piece.shape()[i] > 1 && piece.strides()[i] != whole.strides()[i]) return false;
    }
    bytes += piece.shape()[axis] * whole.strides()[axis] * item_size(piece.dtype());
  }
  return true;
}

/// The gradient of a tensor of that shape from those of all its pieces.
Tensor joined_gradient(const std::vector<Tensor>& pieces, size_t axis, const Shape& shape) {
  if (Backward::may_fuse() && lie_joined(pieces, axis, shape)) return view_of(pieces.front(), Layout(shape));
  return concat(pieces, static_cast<int64_t>(axis));
}

/// The result of `tile` seen with each axis cut in two, the copy and the place in it. Sizes of 1 are left out, which
/// keeps the rank low.
struct Tiling {
  Shape shape;
  /// For reading `x` in that shape.
  Strides strides;
  Ints copy_axes;

  void add(int64_t size, int64_t stride, bool counts_copies) {
    if (size == 1) return;
    if (counts_copies) copy_axes.push_back(std::ssize(shape));
    shape.push_back(size);
    strides.push_back(stride);
  }
};

Tensor triangle(bool lower, const Tensor& x, const TriangleOptions& options) {
  Op op(lower ? "tril" : "triu", {x}, {{"diagonal", options.diagonal}});
  if (x.rank() < 2) fail<ShapeError>("shape ", x.shape(), " has fewer than the two axes of a matrix");
  const auto rule = [=](const Backward& b) { return triangle(lower, b.grad(), options); };
  if (x.numel() == 0) return op.record(uninitialized(x.shape(), x.dtype()), rule);
  const int64_t rows = x.size(-2);
  const int64_t first = std::clamp(options.diagonal, -rows, x.size(-1));
  const Tensor edge = unsqueeze(arange(first, first + rows), 1);
  const Tensor column = arange(x.size(-1));
  return op.record(where(lower ? column <= edge : column >= edge, x, host_scalar(0, x.dtype())), rule);
}

// The shapes of the results, as far as they can be told before a call.

MaybeShape concat_shape(const PartialCall& call) {
  if (call.is_pending("axis")) return infer::any_sizes(call.rank());
  const int64_t axis = call.attrs.integer("axis");
  int64_t total = 0;
  for (size_t i = 0; i < call.inputs.size(); ++i) total = infer::plus(total, call.size(i, axis));
  return infer::with(call.x(), axis, total);
}

MaybeShape split_shape(const PartialCall& call) {
  if (call.is_pending("axis")) return infer::any_sizes(call.rank());
  const MaybeShape sizes = call.sizes_in("sizes");
  return infer::with(call.x(), call.attrs.integer("axis"),
                     sizes && call.output < sizes->size() ? (*sizes)[call.output] : any_size);
}

MaybeShape tile_shape(const PartialCall& call) {
  if (call.length_of("repeats") < 0) return {};
  const int64_t rank = std::max(call.rank(), call.length_of("repeats"));
  if (call.is_pending("repeats") || rank > max_rank) return infer::any_sizes(rank);
  Shape shape = infer::padded(call.x(), rank);
  const Ints repeats = infer::padded(call.attrs.integers("repeats"), rank);
  for (int64_t axis = 0; axis < rank; ++axis) shape[axis] = infer::times(shape[axis], repeats[axis]);
  return shape;
}

MaybeShape pad_shape(const PartialCall& call) {
  if (call.is_pending("before") || call.is_pending("after")) return infer::any_sizes(call.rank());
  Shape shape = call.x();
  for (const char* side : {"before", "after"}) {
    const Ints widths = infer::padded(call.attrs.integers(side), shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = infer::plus(shape[axis], widths[axis]);
  }
  return shape;
}

template <auto F>
OpRow joining_row(const char* name, const char* summary, ShapeRule shape, const std::vector<Sample>& samples) {
  return {
      .name = name,
      .summary = summary,
      .inputs = {{"parts", Domain::real, InputSpec::Count::one_or_more}},
      .attrs = {attr("axis", 0)},
      .run = [](Inputs x, const Attrs& a) -> Outputs { return {F(Outputs(x.begin(), x.end()), a.integer("axis"))}; },
      .samples = samples,
      .result = {shape},
      .batch = batch::along_shared_axes};
}

template <auto F>
OpRow triangle_row(const char* name, const char* summary) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}},
          .attrs = {attr("diagonal", 0)},
          .run = [](Inputs x, const Attrs& a) -> Outputs { return {F(x[0], {.diagonal = a.integer("diagonal")})}; },
          .samples = {{{{3, 4}}}, {{{2, 4, 3}}, {{"diagonal", -1}}}, {{{3, 5}}, {{"diagonal", 2}}}},
          .batch = batch::leading};
}

}  // namespace

Tensor concat(const std::vector<Tensor>& parts, int64_t axis) {
  Op op("concat", parts, {{"axis", axis}});
  const DType dtype = common_dtype(parts);
  const Shape& first = parts.front().shape();
  const size_t along = checked_axis(axis, first);
  Shape shape = first;
  int64_t length = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Shape& given = parts[i].shape();
    if (given.size() == shape.size()) shape[along] = given[along];
    if (given != shape) {
      fail<ShapeError>("tensor ", i, " has shape ", given, " and tensor 0 has ", first,
                       ", but they may differ only along axis ", axis);
    }
    length = checked_sum(length, given[along]);
  }
  shape[along] = length;

  Tensor y = uninitialized(shape, dtype);
  int64_t start = 0;
  for (const Tensor& part : parts) {
    copy_into(piece_of(y, along, start, part.shape()[along]), part);
    start += part.shape()[along];
  }
  return op.record(std::move(y), [=](Backward& b) {
    Ints sizes;
    for (size_t i = 0; i < b.input_count(); ++i) sizes.push_back(b.spec(i).shape[along]);
    give_pieces(b, split(b.grad(), sizes, axis));
  });
}

Tensor stack(const std::vector<Tensor>& parts, int64_t axis) {
  Op op("stack", parts, {{"axis", axis}});
  common_dtype(parts);
  std::vector<Tensor> layers;
  layers.reserve(parts.size());
  for (const Tensor& part : parts) {
    if (part.shape() != parts.front().shape()) {
      fail<ShapeError>("tensor ", layers.size(), " has shape ", part.shape(), ", but tensor 0 has ",
                       parts.front().shape());
    }
    layers.push_back(unsqueeze(on_current_device(part), axis));
  }
  return op.record(concat(layers, axis), [=](Backward& b) { give_pieces(b, unbind(b.grad(), axis)); });
}

std::vector<Tensor> split(const Tensor& x, const Ints& sizes, int64_t axis) {
  Op op("split", {x}, {{"sizes", sizes}, {"axis", axis}});
  const size_t along = checked_axis(axis, x.shape());
  int64_t length = 0;
  for (const int64_t size : sizes) {
    if (size < 0) fail<ShapeError>("a piece cannot have size ", size);
    length = checked_sum(length, size);
  }
  if (length != x.shape()[along]) {
    fail<ShapeError>("the sizes add up to ", length, ", but axis ", axis, " of shape ", x.shape(), " has ",
                     x.shape()[along]);
  }
  std::vector<Tensor> pieces;
  pieces.reserve(sizes.size());
  Ints borders{0};
  for (const int64_t size : sizes) {
    pieces.push_back(piece_of(x, along, borders.back(), size));
    borders.push_back(borders.back() + size);
  }
  const auto locate = [along, borders](const Layout& input, size_t piece) {
    return Region{input.narrowed(along, borders[piece + 1] - borders[piece]), borders[piece] * input.strides()[along]};
  };
  return op.record(std::move(pieces), ViewRule(locate, [along, locate](Backward& b) {
                     const size_t count = b.node().outputs.size();
                     std::vector<Tensor> gradients;
                     for (size_t i = 0; i < count && b.has_grad(i); ++i) gradients.push_back(b.grad(i));
                     if (gradients.size() == count)
                       return b.give(0, joined_gradient(gradients, along, b.spec(0).shape));
                     for (size_t i = 0; i < count; ++i) {
                       if (b.has_grad(i))
                         b.give_region([&](const Layout& input) { return locate(input, i); }, b.grad(i));
                     }
                   }));
}

std::vector<Tensor> unbind(const Tensor& x, int64_t axis) {
  std::vector<Tensor> pieces = split(x, Ints::filled(static_cast<size_t>(x.size(axis)), 1), axis);
  for (Tensor& piece : pieces) piece = squeeze(piece, axis);
  return pieces;
}

Tensor tile(const Tensor& x, const Ints& repeats) {
  Op op("tile", {x}, {{"repeats", repeats}});
  if (std::ssize(repeats) > max_rank) fail<ShapeError>("rank ", repeats.size(), " is above the limit of ", max_rank);
  Shape shape;
  Tiling tiling;
  for (size_t left = std::max(repeats.size(), x.shape().size()); left > 0; --left) {
    const auto entry = [&](const Ints& list) { return left <= list.size() ? list[list.size() - left] : 1; };
    if (entry(repeats) < 0) fail<ValueError>("the repeats ", repeats, " cannot be negative");
    numel({entry(repeats), entry(x.shape())});  // which refuses an overflow
    shape.push_back(entry(repeats) * entry(x.shape()));
    tiling.add(entry(repeats), 0, true);
    tiling.add(entry(x.shape()), entry(x.strides()), false);
  }
  Tensor y = uninitialized(shape, x.dtype());
  copy_into(view_of(y, Layout(tiling.shape)), view_of(x, {tiling.shape, tiling.strides}));
  return op.record(std::move(y), [tiling](const Backward& b) {
    return reshape(sum(reshape(b.grad(), tiling.shape), tiling.copy_axes), b.spec().shape);
  });
}

Tensor pad(const Tensor& x, const Ints& before, const Ints& after, const PadOptions& options) {
  Op op("pad", {x}, {{"before", before}, {"after", after}, {"value", options.value}});
  Shape shape = x.shape();
  if (before.size() != shape.size() || after.size() != shape.size()) {
    fail<ShapeError>("before ", before, " and after ", after, " must each have a width for every axis of shape ",
                     shape);
  }
  if (!options.value.fits(x.dtype())) fail<ValueError>(options.value, " does not fit ", x.dtype());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (before[axis] < 0 || after[axis] < 0) {
      fail<ValueError>("the widths ", before, " and ", after, " cannot be negative; crop with slice");
    }
    shape[axis] = checked_sum(checked_sum(before[axis], shape[axis]), after[axis]);
  }
  Tensor y = filled(shape, options.value, x.dtype());
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset += before[axis] * y.strides()[axis];
  copy_into(view_of(y, {x.shape(), y.strides()}, offset), x);
  return op.record(std::move(y), [before](const Backward& b) {
    Tensor inside = b.grad();
    for (int64_t axis = 0; axis < inside.rank(); ++axis) {
      const int64_t size = b.spec().shape[axis];
      if (size != inside.size(axis)) inside = slice(inside, axis, before[axis], before[axis] + size);
    }
    return inside;
  });
}

Tensor tril(const Tensor& x, const TriangleOptions& options) { return triangle(true, x, options); }

Tensor triu(const Tensor& x, const TriangleOptions& options) { return triangle(false, x, options); }

std::vector<OpRow> detail::join_rows() {
  return {
      joining_row<concat>("concat", "Joins tensors along an axis.", concat_shape,
                          {{{{2, 3}, {1, 3}}}, {{{2, 3}, {2, 1}, {2, 4}}, {{"axis", -1}}}}),
      joining_row<stack>("stack", "Joins tensors of one shape along a new axis.", infer::stacked_shape,
                         {{{{2, 3}, {2, 3}}}, {{{2, 3}, {2, 3}, {2, 3}}, {{"axis", -1}}}}),
      {.name = "split",
       .summary = "Views of consecutive pieces along an axis.",
       .inputs = {{"x"}},
       .attrs = {required_attr("sizes", Kind::integers), attr("axis", 0)},
       .outputs = 0,
       .run = [](Inputs x, const Attrs& a) -> Outputs { return split(x[0], a.integers("sizes"), a.integer("axis")); },
       .samples = {{{{5, 2}}, {{"sizes", Ints{2, 3}}}}, {{{2, 4}}, {{"sizes", Ints{1, 0, 3}}, {"axis", -1}}}},
       .result = {split_shape},
       .batch = batch::along_axes},
      {.name = "tile",
       .summary = "Repeats the whole tensor along each axis.",
       .inputs = {{"x"}},
       .attrs = {required_attr("repeats", Kind::integers)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {tile(x[0], a.integers("repeats"))}; },
       .samples = {{{{2, 3}}, {{"repeats", Ints{2, 1, 2}}}}, {{{2, 3}}, {{"repeats", Ints{3}}}}},
       .result = {tile_shape},
       .batch = batch::tiling},
      {.name = "pad",
       .summary = "Adds a border of one value, with a width before and after each axis.",
       .inputs = {{"x"}},
       .attrs = {required_attr("before", Kind::integers), required_attr("after", Kind::integers), attr("value", 0.0)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {pad(x[0], a.integers("before"), a.integers("after"), {.value = a.number("value")})};
       },
       .samples = {{{{2, 3}}, {{"before", Ints{0, 2}}, {"after", Ints{1, 1}}, {"value", 1}}}},
       .result = {pad_shape},
       .batch = batch::padding},
      triangle_row<tril>("tril", "The lower triangle of the last two axes, and zeros elsewhere."),
      triangle_row<triu>("triu", "The upper triangle of the last two axes, and zeros elsewhere."),
  };
}

}  // namespace subgrad
