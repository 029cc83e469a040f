#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <limits>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

/// Zeros. In a graph of gradients they stay linked to the upstream one, so that they can be differentiated again.
Tensor flat_gradient(const Backward& b) {
  return Backward::may_fuse() ? Tensor() : where(host_scalar(false, DType::boolean), b.grad(), 0);
}

Tensor rounded(const char* name, Elementwise loop, const Tensor& x) {
  Op op(name, {x});
  return op.record(is_floating(x.dtype()) ? map(loop, x.dtype(), {x}) : copy_of(x, x.dtype()), flat_gradient);
}

/// A bound of `clamp`, as its kernel will see it. `open` is the infinity on its side, which stands in for one that
/// cannot bind.
Scalar bound_of(std::optional<Scalar> bound, double open, DType dtype) {
  if (bound && bound->fits(dtype)) return visit_dtype(dtype, [&]<class T>(T) { return Scalar(bound->as<T>()); });
  if (bound && (bound->as<double>() < 0) != (open < 0)) fail<ValueError>("the bound ", *bound, " does not fit ", dtype);
  return open;
}

template <class T>
std::optional<T> optional_number(const Attrs& attrs, const char* name) {
  if (!attrs.has(name)) return std::nullopt;
  if constexpr (std::is_same_v<T, Scalar>) {
    return attrs.number(name);
  } else {
    return attrs.real(name);
  }
}

DType clamp_dtype(const PartialCall& call) {
  DType dtype = call.inputs[0]->dtype;
  for (const char* bound : {"min", "max"}) {
    if (!call.is_given(bound)) continue;
    if (is_floating(call.dtype_of(bound))) return floating_dtype(call.inputs[0]->dtype);
    if (dtype == DType::boolean) dtype = DType::int64;
  }
  return dtype;
}

}  // namespace

Tensor abs(const Tensor& x) {
  Op op("abs", {x});
  op.keep_input();
  return op.record(map(Elementwise::abs, x.dtype(), {x}), [](const Backward& b) {
    const Tensor& g = b.grad();
    if (Backward::may_fuse()) return map(Elementwise::pass_signed, g.dtype(), {b.input(), g});
    return where(b.input() > 0, g, where(b.input() < 0, -g, 0));
  });
}

Tensor sign(const Tensor& x) {
  Op op("sign", {x});
  return op.record(map(Elementwise::sign, x.dtype(), {x}), flat_gradient);
}

Tensor floor(const Tensor& x) { return rounded("floor", Elementwise::floor, x); }
Tensor ceil(const Tensor& x) { return rounded("ceil", Elementwise::ceil, x); }
Tensor round(const Tensor& x) { return rounded("round", Elementwise::round, x); }

Tensor clamp(const Tensor& x, const ClampOptions& options) {
  Op op("clamp", {x}, {{"min", options.min}, {"max", options.max}});
  // An attribute holds a bool as an integer, so here too it counts as one.
  const auto beside = [&](std::optional<Scalar> bound) {
    return bound ? result_dtype(x, is_floating(bound->dtype()) ? *bound : Scalar(0)) : x.dtype();
  };
  const DType dtype = promote(beside(options.min), beside(options.max));
  const Scalar lowest = bound_of(options.min, -unbounded, dtype);
  const Scalar highest = bound_of(options.max, unbounded, dtype);
  const Tensor low = parameter(lowest, dtype);
  const Tensor high = parameter(highest, dtype);
  Tensor y = map(Elementwise::clamp, dtype, {x, low, high});
  // Between equal bounds the result is constant, so there is no kink whose slope could be chosen.
  if (lowest.as<double>() == highest.as<double>()) return op.record(std::move(y), flat_gradient);
  op.keep_input();
  op.keep(low);
  op.keep(high);
  return op.record(std::move(y), [](const Backward& b) {
    const Tensor& g = b.grad();
    if (Backward::may_fuse()) return map(Elementwise::pass_between, g.dtype(), {b.input(), b.kept(0), b.kept(1), g});
    return where(logical_and(b.input() >= b.kept(0), b.input() <= b.kept(1)), g, 0);
  });
}

Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options) {
  Op op("nan_to_num", {x}, {{"nan", options.nan}, {"posinf", options.posinf}, {"neginf", options.neginf}});
  const DType dtype = x.dtype();
  if (!is_floating(dtype)) return op.untracked(copy_of(x, dtype));
  const Tensor for_nan = parameter(options.nan, dtype);
  const Tensor highest = parameter(options.posinf.value_or(largest_finite(dtype)), dtype);
  const Tensor lowest = parameter(options.neginf.value_or(-largest_finite(dtype)), dtype);
  op.keep_input();
  return op.record(map(Elementwise::finite, dtype, {x, for_nan, highest, lowest}),
                   [](const Backward& b) { return where(isfinite(b.input()), b.grad(), 0); });
}

std::vector<OpRow> detail::piecewise_rows() {
  return {
      unary_row("abs", "|x|; the slope at 0 is 0.", run_unary<abs>),
      unary_row("sign", "-1, 0 or 1; a NaN stays.", run_unary<sign>),
      unary_row("floor", "The nearest whole number at or below x.", run_unary<floor>),
      unary_row("ceil", "The nearest whole number at or above x.", run_unary<ceil>),
      unary_row("round", "The nearest whole number; a half goes to the even one.", run_unary<round>),
      {.name = "clamp",
       .summary = "x, limited to the bounds that are given; the slope at a bound is 1, or 0 if the two are equal.",
       .inputs = {{"x"}},
       .attrs = {optional_attr("min", Kind::number), optional_attr("max", Kind::number)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {clamp(x[0], {optional_number<Scalar>(a, "min"), optional_number<Scalar>(a, "max")})};
       },
       .samples = {{{{3, 7}}, {{"min", -1}, {"max", 1}}}, {{Shape{5}}, {{"min", 0.25}}}, {{Shape{}}, {{"max", 0}}}},
       .result = {.dtype = clamp_dtype},
       .batch = batch::elementwise},
      {.name = "nan_to_num",
       .summary = "x with numbers in place of NaN and the infinities; by default 0 and the dtype's limits.",
       .inputs = {{"x"}},
       .attrs = {attr("nan", 0.0), optional_attr("posinf", Kind::number), optional_attr("neginf", Kind::number)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {nan_to_num(
             x[0], {a.real("nan"), optional_number<double>(a, "posinf"), optional_number<double>(a, "neginf")})};
       },
       .samples = {{{{3, 7}}}, {{Shape{5}}, {{"nan", 1.0}, {"posinf", 9.0}, {"neginf", -9.0}}}},
       .batch = batch::elementwise},
  };
}

}  // namespace subgrad
