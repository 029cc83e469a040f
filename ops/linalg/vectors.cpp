#include <subgrad/ops/linalg/matrices.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

/// Points of up to this many coordinates are subtracted from each other.
constexpr int64_t few_coordinates = 16;

/// The first element of a diagonal, and its length.
struct Diagonal {
  Diagonal(int64_t rows, int64_t cols, int64_t offset)
      : row(-std::clamp<int64_t>(offset, -rows, 0)),
        col(std::clamp<int64_t>(offset, 0, cols)),
        length(std::min(rows - row, cols - col)) {}

  int64_t row;
  int64_t col;
  int64_t length;
};

/// The other axes in their order, and then the two.
Ints matrix_axes_last(const Shape& shape, int64_t axis0, int64_t axis1) {
  const AxisSet both = checked_axes({axis0, axis1}, shape);
  Ints order;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!both.has(axis)) order.push_back(static_cast<int64_t>(axis));
  }
  for (const int64_t axis : {axis0, axis1}) order.push_back(static_cast<int64_t>(checked_axis(axis, shape)));
  return order;
}

Ints picked(const Ints& values, const Ints& order) {
  Ints result;
  for (const int64_t axis : order) result.push_back(values[axis]);
  return result;
}

Region diagonal_region(const Layout& input, const Ints& order, int64_t offset) {
  const Shape shape = picked(input.shape(), order);
  const Strides strides = picked(input.strides(), order);
  const size_t rows = order.size() - 2;
  const Diagonal line(shape[rows], shape.back(), offset);
  Layout layout(infer::joined(batch_of(shape), {line.length}),
                infer::joined(batch_of(strides), {strides[rows] + strides.back()}));
  const int64_t start = layout.numel() > 0 ? line.row * strides[rows] + line.col * strides.back() : 0;
  return {std::move(layout), start};
}

int64_t embedded_size(int64_t length, int64_t offset) {
  return offset == INT64_MIN ? any_size : infer::plus(length, std::abs(offset));
}

/// The coordinates come before the points, so that the loops run along the points however few coordinates there are.
Tensor distances_by_differences(const Tensor& x, const Tensor& y, double p) {
  return norm(unsqueeze(transpose(x), -1) - unsqueeze(contiguous(transpose(y)), -2), -3, {.p = p});
}

/// |x|^2 + |y|^2 - 2 x y is one product, and needs no memory for the differences. It cancels, so the CPU takes float64.
Tensor distances_by_product(const Tensor& x, const Tensor& y) {
  const DType dtype = x.device().is_cpu() ? DType::float64 : x.dtype();
  const auto extended = [&](const Tensor& points, bool is_left) {
    const Tensor wide = cast(points, dtype);
    const Tensor length = sum(square(wide), -1, {.keepdims = true});
    const Tensor one = ones_like(length);
    return is_left ? concat({wide * -2, length, one}, -1) : concat({wide, one, length}, -1);
  };
  const Tensor squares = matmul(extended(x, true), transpose(extended(y, false)));
  const Tensor is_zero = squares <= 0;
  return where(is_zero, 0, sqrt(where(is_zero, 1, squares)));
}

MaybeShape diagonal_shape(const PartialCall& call, int64_t axis0, int64_t axis1) {
  const Shape shape = picked(call.x(), matrix_axes_last(call.x(), axis0, axis1));
  const int64_t rows = shape[shape.size() - 2];
  const bool is_known = !call.is_pending("offset") && std::min(rows, shape.back()) != any_size;
  const int64_t length = is_known ? Diagonal(rows, shape.back(), call.attrs.integer("offset")).length : any_size;
  return infer::joined(batch_of(shape), {length});
}

MaybeShape embedded_shape(const PartialCall& call) {
  const int64_t size =
      call.is_pending("offset") ? any_size : embedded_size(call.size(0, -1), call.attrs.integer("offset"));
  return infer::joined(infer::without(call.x(), -1), {size, size});
}

template <Tensor (*F)(const Tensor&, const DiagonalOptions&)>
OpRow offset_row(const char* name, const char* summary, const std::vector<Sample>& samples, ResultRules result) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}},
          .attrs = {attr("offset", 0)},
          .run = [](Inputs x, const Attrs& a) -> Outputs { return {F(x[0], {a.integer("offset")})}; },
          .samples = samples,
          .result = result};
}

}  // namespace

Tensor diagonal(const Tensor& x, int64_t axis0, int64_t axis1, const DiagonalOptions& options) {
  Op op("diagonal", {x}, {{"axis0", axis0}, {"axis1", axis1}, {"offset", options.offset}});
  require_matrices(x);
  const auto region = [order = matrix_axes_last(x.shape(), axis0, axis1), options](const Layout& input) {
    return diagonal_region(input, order, options.offset);
  };
  const Region view = region(layout_of(x));
  return op.record(view_of(x, view.layout, view.offset),
                   ViewRule([region](const Layout& input, size_t /*output*/) { return region(input); },
                            [region](Backward& b) { b.give_region(region, b.grad()); }));
}

Tensor diag_embed(const Tensor& x, const DiagonalOptions& options) {
  Op op("diag_embed", {x}, {{"offset", options.offset}});
  if (x.rank() == 0) fail<ShapeError>("a scalar has no axis to put on a diagonal");
  const int64_t size = embedded_size(x.size(-1), options.offset);
  if (size == any_size) fail<ShapeError>("the offset ", options.offset, " is too large");
  const Tensor y = filled(infer::joined(infer::without(x.shape(), -1), {size, size}), 0, x.dtype());
  copy_into(diagonal(y, options), x);
  return op.record(y, [options](const Backward& b) { return diagonal(b.grad(), options); });
}

Tensor diag(const Tensor& x, const DiagonalOptions& options) {
  ComposedOp op("diag", {x}, {{"offset", options.offset}});
  if (x.rank() != 1 && x.rank() != 2)
    fail<ShapeError>("shape ", x.shape(), " is neither a vector nor a matrix; use diag_embed or diagonal");
  return op.result(x.rank() == 1 ? diag_embed(x, options) : diagonal(x, options));
}

Tensor matrix_trace(const Tensor& x, const DiagonalOptions& options) {
  ComposedOp op("matrix_trace", {x}, {{"offset", options.offset}});
  return op.result(sum(diagonal(x, options), -1));
}

Tensor outer(const Tensor& x, const Tensor& y) {
  ComposedOp op("outer", {x, y});
  if (x.rank() == 0 || y.rank() == 0)
    fail<ShapeError>("shapes ", x.shape(), " and ", y.shape(), " include a scalar; use mul");
  return op.result(unsqueeze(x, -1) * unsqueeze(y, -2));
}

Tensor cross(const Tensor& x, const Tensor& y, int64_t axis) {
  ComposedOp op("cross", {x, y}, {{"axis", axis}});
  const DType dtype = promote(x.dtype(), y.dtype());
  require_number(dtype);
  const Shape shape = broadcast_shapes(x.shape(), y.shape());
  const int64_t from_end = static_cast<int64_t>(checked_axis(axis, shape)) - std::ssize(shape);
  const auto components = [&](const Tensor& v) {
    if (v.rank() < -from_end || v.size(from_end) != 3)
      fail<ShapeError>("shapes ", x.shape(), " and ", y.shape(), " must both have size 3 along axis ", axis);
    return split(cast(v, compute_dtype(dtype)), {1, 1, 1}, from_end);
  };
  const std::vector<Tensor> a = components(x);
  const std::vector<Tensor> b = components(y);
  const auto area = [&](size_t i, size_t j) { return a[i] * b[j] - a[j] * b[i]; };
  return op.result(cast(concat({area(1, 2), area(2, 0), area(0, 1)}, from_end), dtype));
}

Tensor cdist(const Tensor& x, const Tensor& y, const DistanceOptions& options) {
  ComposedOp op("cdist", {x, y}, {{"p", options.p}});
  require_floating(x);
  require_floating(y);
  if (x.rank() < 2 || y.rank() < 2 || x.size(-1) != y.size(-1))
    fail<ShapeError>("the points must be [..., n, d] and [..., m, d], not ", x.shape(), " and ", y.shape());
  if (!(options.p >= 0)) fail<ValueError>("p must not be negative, but is ", options.p);
  const DType dtype = promote(x.dtype(), y.dtype());
  const Tensor from = cast(x, compute_dtype(dtype));
  const Tensor to = cast(y, compute_dtype(dtype));
  return op.result(cast(options.p == 2 && x.size(-1) > few_coordinates ? distances_by_product(from, to)
                                                                       : distances_by_differences(from, to, options.p),
                        dtype));
}

std::vector<OpRow> detail::vector_rows() {
  return {
      {.name = "diagonal",
       .summary = "A view of the diagonal of two axes, as a new last axis in their place.",
       .inputs = {{"x"}},
       .attrs = {attr("axis0", -2), attr("axis1", -1), attr("offset", 0)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {diagonal(x[0], a.integer("axis0"), a.integer("axis1"), {a.integer("offset")})};
       },
       .samples = {{{{3, 4}}},
                   {{{2, 4, 3}}, {{"offset", -2}}},
                   {{{4, 2, 3}}, {{"axis0", 2}, {"axis1", 0}, {"offset", 1}}}},
       .result = {[](const PartialCall& c) {
         if (c.is_pending("axis0") || c.is_pending("axis1")) return infer::any_sizes(c.rank() - 1);
         return diagonal_shape(c, c.attrs.integer("axis0"), c.attrs.integer("axis1"));
       }}},
      offset_row<diag_embed>("diag_embed", "Square matrices with the last axis on a diagonal, and zeros elsewhere.",
                             {{{{2, 3}}}, {{Shape{3}}, {{"offset", 1}}}, {{{2, 3}}, {{"offset", -2}}}},
                             {embedded_shape}),
      offset_row<diag>("diag", "The diagonal matrix of a vector, or the diagonal of a matrix.",
                       {{{Shape{3}}}, {{{3, 4}}, {{"offset", 1}}}}, {[](const PartialCall& c) {
                         return c.rank() == 1 ? embedded_shape(c) : diagonal_shape(c, -2, -1);
                       }}),
      offset_row<matrix_trace>("matrix_trace", "The sum of the diagonal of the last two axes.",
                               {{{{3, 3}}}, {{{2, 3, 4}}, {{"offset", 1}}}},
                               {[](const PartialCall& c) -> MaybeShape { return batch_of(c.x()); }, infer::summed}),
      {.name = "outer",
       .summary = "The product of each element along the last axis of x with each along that of y.",
       .inputs = {{"x"}, {"y"}},
       .run = run_binary<outer>,
       .samples = {{{Shape{3}, Shape{4}}}, {{{2, 3}, Shape{4}}}},
       .result = {[](const PartialCall& c) -> MaybeShape {
         const Shape batch = infer::broadcast(infer::without(c.x(0), -1), infer::without(c.x(1), -1));
         return infer::joined(batch, {c.size(0, -1), c.size(1, -1)});
       }}},
      {.name = "cross",
       .summary = "The cross product of vectors of 3 elements along an axis.",
       .inputs = {{"x"}, {"y"}},
       .attrs = {attr("axis", -1)},
       .dtypes = DTypes::numbers,
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {cross(x[0], x[1], a.integer("axis"))}; },
       .samples = {{{{4, 3}, {4, 3}}}, {{{2, 3, 4}, {3, 1}}, {{"axis", 1}}}}},
      {.name = "cdist",
       .summary = "The p-norm of the difference between each row of x and each row of y.",
       .inputs = {{"x"}, {"y"}},
       .attrs = {attr("p", 2.0)},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {cdist(x[0], x[1], {a.real("p")})}; },
       .samples = {{{{4, 3}, {2, 3}}}, {{{2, 3, 2}, {4, 2}}, {{"p", 1.0}}}, {{{2, 17}, {3, 17}}}},
       .result = {[](const PartialCall& c) -> MaybeShape {
         return infer::joined(infer::broadcast(batch_of(c.x(0)), batch_of(c.x(1))), {c.size(0, -2), c.size(1, -2)});
       }}},
  };
}

}  // namespace subgrad
