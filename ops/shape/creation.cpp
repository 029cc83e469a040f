#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

void check_fits(Scalar value, DType dtype) {
  if (!value.fits(dtype)) fail<ValueError>(value, " does not fit ", dtype);
}

Tensor checked_fill(const Shape& shape, Scalar value, DType dtype) {
  check_fits(value, dtype);
  return filled(shape, value, dtype);
}

Tensor iota(int64_t count, DType dtype, Scalar start, Scalar step) {
  Tensor y = uninitialized({count}, dtype);
  launch(kernels::Iota{start, step}, {y}, {});
  return y;
}

/// `last` is the value that the last of the `count` elements gets.
Tensor checked_range(int64_t count, DType dtype, Scalar start, Scalar step, Scalar last) {
  if (count > 0) check_fits(start, dtype);
  if (count > 0) check_fits(last, dtype);
  return iota(count, dtype, start, step);
}

/// In unsigned arithmetic, since the distance between two int64 may not be one.
Tensor integer_range(int64_t start, int64_t stop, int64_t step, DType dtype) {
  const auto bits = [](int64_t value) { return static_cast<uint64_t>(value); };
  const uint64_t distance = step > 0 ? bits(stop) - bits(start) : bits(start) - bits(stop);
  const uint64_t count =
      (step > 0 ? stop > start : stop < start) ? (distance - 1) / (step > 0 ? bits(step) : -bits(step)) + 1 : 0;
  if (count > INT64_MAX) fail<ShapeError>("a range of ", count, " elements overflows");
  return checked_range(static_cast<int64_t>(count), dtype, start, step, bits(start) + (count - 1) * bits(step));
}

Tensor real_range(double start, double stop, double step, DType dtype) {
  const double count = std::max(std::ceil((stop - start) / step), 0.0);
  if (!std::isfinite(step) || !(count < 0x1p63))
    fail<ValueError>("cannot count from ", start, " to ", stop, " in steps of ", step);
  check_fits(step == std::trunc(step) ? 0 : step, dtype);
  return checked_range(static_cast<int64_t>(count), dtype, start, step, start + (count - 1) * step);
}

DType range_dtype(const PartialCall& call) {
  for (const char* name : {"start", "stop", "step"}) {
    if (is_floating(call.dtype_of(name))) return DType::float32;
  }
  return DType::int64;
}

template <auto F>
OpRow like_row(const char* name, const char* summary) {
  OpRow row =
      unary_row(name, summary, [](Inputs x, const Attrs& a) -> Outputs { return {F(x[0], a.optional_dtype())}; });
  row.attrs = {dtype_attr()};
  row.batch = batch::constant;
  return row;
}

}  // namespace

Tensor zeros(const Shape& shape, DType dtype) {
  Op op("zeros", InputList{}, {{"shape", shape}, {"dtype", dtype}});
  return op.untracked(filled(shape, 0, dtype));
}

Tensor ones(const Shape& shape, DType dtype) {
  Op op("ones", InputList{}, {{"shape", shape}, {"dtype", dtype}});
  return op.untracked(filled(shape, 1, dtype));
}

Tensor full(const Shape& shape, Scalar value, DType dtype) {
  Op op("full", InputList{}, {{"shape", shape}, {"value", value}, {"dtype", dtype}});
  return op.untracked(checked_fill(shape, value, dtype));
}

Tensor zeros_like(const Tensor& x, std::optional<DType> dtype) {
  Op op("zeros_like", {x}, {{"dtype", dtype}});
  return op.untracked(filled(x.shape(), 0, dtype.value_or(x.dtype())));
}

Tensor ones_like(const Tensor& x, std::optional<DType> dtype) {
  Op op("ones_like", {x}, {{"dtype", dtype}});
  return op.untracked(filled(x.shape(), 1, dtype.value_or(x.dtype())));
}

Tensor full_like(const Tensor& x, Scalar value, std::optional<DType> dtype) {
  Op op("full_like", {x}, {{"value", value}, {"dtype", dtype}});
  return op.untracked(checked_fill(x.shape(), value, dtype.value_or(x.dtype())));
}

Tensor arange(Scalar start, Scalar stop, Scalar step, std::optional<DType> dtype) {
  Op op("arange", InputList{}, {{"start", start}, {"stop", stop}, {"step", step}, {"dtype", dtype}});
  if (step.as<double>() == 0) fail<ValueError>("the step cannot be 0");
  if (is_floating(start.dtype()) || is_floating(stop.dtype()) || is_floating(step.dtype())) {
    return op.untracked(
        real_range(start.as<double>(), stop.as<double>(), step.as<double>(), dtype.value_or(DType::float32)));
  }
  return op.untracked(
      integer_range(start.as<int64_t>(), stop.as<int64_t>(), step.as<int64_t>(), dtype.value_or(DType::int64)));
}

Tensor linspace(double start, double stop, int64_t num, DType dtype) {
  Op op("linspace", InputList{}, {{"start", start}, {"stop", stop}, {"num", num}, {"dtype", dtype}});
  if (num < 0) fail<ValueError>("num cannot be negative, as ", num, " is");
  if (!std::isfinite(start) || !std::isfinite(stop)) fail<ValueError>("cannot space values from ", start, " to ", stop);
  const double unit = std::isfinite(stop - start) ? 1 : 2;  // half of the distance cannot overflow
  const double step = (stop / unit - start / unit) / static_cast<double>(std::max<int64_t>(num - 1, 1));
  const auto rounded = [&](double value) { return is_floating(dtype) ? value : std::floor(value); };
  if (num > 0) check_fits(rounded(start), dtype);
  if (num > 1) check_fits(rounded(stop), dtype);
  Tensor y = iota(num, is_floating(dtype) && unit == 1 ? dtype : DType::float64, start / unit, step);
  if (unit != 1) y = y * unit;
  // The ends are exact.
  if (num > 0) fill(view_of(y, Layout(Shape{}), num - 1), stop);
  if (num > 0) fill(view_of(y, Layout(Shape{})), start);
  return op.untracked(dense(is_floating(dtype) ? y : floor(y), dtype));
}

Tensor eye(int64_t n, int64_t m, DType dtype) {
  Op op("eye", InputList{}, {{"n", n}, {"m", m}, {"dtype", dtype}});
  Tensor y = filled({n, m}, 0, dtype);
  if (y.numel() > 0) fill(view_of(y, Layout(Shape{std::min(n, m)}, Strides{m + 1})), 1);
  return op.untracked(std::move(y));
}

std::vector<OpRow> detail::creation_rows() {
  return {
      shape_row<zeros>("zeros", "Zeros; float32 by default."),
      shape_row<ones>("ones", "Ones; float32 by default."),
      {.name = "full",
       .summary = "One value everywhere; float32 by default.",
       .inputs = {},
       .attrs = {required_attr("shape", Kind::integers), required_attr("value", Kind::number), dtype_attr()},
       .run = [](Inputs, const Attrs& a) -> Outputs {
         return {full(a.integers("shape"), a.number("value"), a.optional_dtype().value_or(DType::float32))};
       },
       .samples = {{{}, {{"shape", Ints{2, 3}}, {"value", 1.5}}}},
       .result = {infer::stated_shape}},
      like_row<zeros_like>("zeros_like", "Zeros in the shape and dtype of x."),
      like_row<ones_like>("ones_like", "Ones in the shape and dtype of x."),
      {.name = "full_like",
       .summary = "One value in the shape and dtype of x.",
       .inputs = {{"x"}},
       .attrs = {required_attr("value", Kind::number), dtype_attr()},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {full_like(x[0], a.number("value"), a.optional_dtype())};
       },
       .samples = {{{{2, 3}}, {{"value", 1}}}},
       .batch = batch::constant},
      {.name = "arange",
       .summary = "start, start + step, ... short of stop, which only rounding can reach; int64 if all three are "
                  "integers, else float32.",
       .inputs = {},
       .attrs = {{"start", Kind::number, false, 0},
                 required_attr("stop", Kind::number),
                 {"step", Kind::number, false, 1},
                 dtype_attr()},
       .run = [](Inputs, const Attrs& a) -> Outputs {
         return {arange(a.number("start"), a.number("stop"), a.number("step"), a.optional_dtype())};
       },
       .samples = {{{}, {{"stop", 5}}}, {{}, {{"start", 1}, {"stop", -1}, {"step", -0.25}}}},
       .result = {[](const PartialCall&) -> MaybeShape { return Shape{any_size}; }, range_dtype}},
      {.name = "linspace",
       .summary = "num evenly spaced values from start to stop, both included; float32 by default.",
       .inputs = {},
       .attrs = {required_attr("start", Kind::number), required_attr("stop", Kind::number),
                 required_attr("num", Kind::integer), dtype_attr()},
       .run = [](Inputs, const Attrs& a) -> Outputs {
         return {
             linspace(a.real("start"), a.real("stop"), a.integer("num"), a.optional_dtype().value_or(DType::float32))};
       },
       .samples = {{{}, {{"start", 0}, {"stop", 1}, {"num", 5}}}},
       .result = {[](const PartialCall& c) -> MaybeShape { return Shape{c.size_in("num")}; }}},
      {.name = "eye",
       .summary = "An n by m matrix with ones on its diagonal; square and float32 by default.",
       .inputs = {},
       .attrs = {required_attr("n", Kind::integer), optional_attr("m", Kind::integer), dtype_attr()},
       .run = [](Inputs, const Attrs& a) -> Outputs {
         const int64_t n = a.integer("n");
         return {eye(n, a.optional_integer("m").value_or(n), a.optional_dtype().value_or(DType::float32))};
       },
       .samples = {{{}, {{"n", 3}}}, {{}, {{"n", 2}, {"m", 4}}}},
       .result = {[](const PartialCall& c) -> MaybeShape {
         return Shape{c.size_in("n"), c.size_in(c.is_given("m") ? "m" : "n")};
       }}},
  };
}

}  // namespace subgrad
