#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/elementwise/rectifiers.hpp>
#include <subgrad/ops/elementwise/slope.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <cmath>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

constexpr Derivatives hardsigmoid_derivatives{
    Elementwise::hardsigmoid_gradient,
    [](const Tensor& /*x*/, const Tensor& g) { return where(host_scalar(false, DType::boolean), g, 0); }};
constexpr Derivatives hardswish_derivatives{
    Elementwise::hardswish_gradient, [](const Tensor& x, const Tensor& g) { return where(abs(x) >= 3, 0, g / 3); }};

/// A limit, rounded as the elements were, so that an element which was written as the same number lies on it.
Tensor limit_for(double value, DType dtype) { return host_scalar(value, dtype); }

Tensor record_bounded(Op& op, const Tensor& x, const HardtanhOptions& bounds) {
  const DType dtype = floating_dtype(x.dtype());
  const Tensor low = limit_for(bounds.min, dtype);
  const Tensor high = limit_for(bounds.max, dtype);
  op.keep_input();
  op.keep(low);
  op.keep(high);
  return op.record(map(Elementwise::clamp, dtype, {x, low, high}), [](const Backward& b) {
    if (Backward::may_fuse())
      return map_gradient(Elementwise::pass_inside, {b.input(), b.kept(0), b.kept(1), b.grad()});
    return where(logical_or(b.input() <= b.kept(0), b.input() >= b.kept(1)), 0, b.grad());
  });
}

Tensor shrink(const char* name, bool soft, const Tensor& x, double lambda) {
  Op op(name, {x}, {{"lambda", lambda}});
  if (!(lambda >= 0)) fail<ValueError>("lambda must be 0 or more, not ", lambda);
  const DType dtype = floating_dtype(x.dtype());
  const Tensor limit = limit_for(std::abs(lambda), dtype);
  op.keep_input();
  op.keep(limit);
  Tensor y =
      soft ? map(Elementwise::softshrink, dtype, {x, limit}) : map(Elementwise::pass_outside, dtype, {x, limit, x});
  return op.record(std::move(y), [](const Backward& b) {
    if (Backward::may_fuse()) return map_gradient(Elementwise::pass_outside, {b.input(), b.kept(0), b.grad()});
    return where(abs(b.input()) <= b.kept(0), 0, b.grad());
  });
}

/// The shape in which `count` slopes lie along axis 1 of `x`.
Shape slopes_shape(int64_t count, const Tensor& x) {
  if (count == 1) return {};
  Shape shape = Shape::filled(x.shape().size() - 1, 1);
  shape[0] = count;
  return shape;
}

Tensor prelu_gradient(const Backward& b) {
  const Tensor& x = b.input(0);
  const Tensor& g = b.grad();
  if (b.index() == 0) {
    const Tensor slopes = reshape(b.input(1), slopes_shape(b.input(1).numel(), x));
    return fit_to(
        Backward::may_fuse() ? map(Elementwise::leak, g.dtype(), {x, g, slopes}) : where(x > 0, g, g * slopes),
        b.spec());
  }
  Spec aligned = b.spec();
  aligned.shape = slopes_shape(numel(b.spec().shape), x);
  return reshape(Backward::may_fuse() ? fitted_map(Elementwise::leak_gradient, g.dtype(), {x, g}, aligned)
                                      : fit_to(where(x > 0, 0, x * widened(g)), aligned),
                 b.spec().shape);
}

/// The examples become further channels, each with its own slopes.
Outputs batched_prelu(const BatchedCall& call) {
  const int64_t channels = numel(call.shape(1));
  const bool has_channels = channels != 1;
  const Tensor x = has_channels ? transpose(call.batched(0), 0, 1) : unsqueeze(call.batched(0), 0);
  Shape merged = x.shape();
  if (has_channels) merged = infer::with(infer::without(merged, 2), 1, call.size * channels);
  const Tensor y = reshape(prelu(reshape(x, merged), reshape(call.batched(1), {call.size * channels})), x.shape());
  return {has_channels ? transpose(y, 0, 1) : squeeze(y, 0)};
}

OpRow shrink_row(const char* name, const char* summary, Run run) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}},
          .attrs = {attr("lambda", 0.5)},
          .run = run,
          .samples = {{{{3, 7}}}, {{Shape{5}}, {{"lambda", 1.25}}}},
          .result = {.dtype = infer::floating},
          .batch = batch::elementwise};
}

}  // namespace

Tensor hardtanh(const Tensor& x, const HardtanhOptions& options) {
  Op op("hardtanh", {x}, {{"min", options.min}, {"max", options.max}});
  if (!(options.min <= options.max))
    fail<ValueError>("min must not be above max, but they are ", options.min, " and ", options.max);
  return record_bounded(op, x, options);
}

Tensor relu6(const Tensor& x) {
  Op op("relu6", {x});
  return record_bounded(op, x, {0, 6});
}

Tensor hardsigmoid(const Tensor& x) {
  return floating_op("hardsigmoid", Elementwise::hardsigmoid, x, Keep::input,
                     [](const Backward& b) { return slope_rule(hardsigmoid_derivatives, b); });
}

Tensor hardswish(const Tensor& x) {
  return floating_op("hardswish", Elementwise::hardswish, x, Keep::input,
                     [](const Backward& b) { return slope_rule(hardswish_derivatives, b); });
}

Tensor softshrink(const Tensor& x, const ShrinkOptions& options) {
  return shrink("softshrink", true, x, options.lambda);
}
Tensor hardshrink(const Tensor& x, const ShrinkOptions& options) {
  return shrink("hardshrink", false, x, options.lambda);
}

Tensor threshold(const Tensor& x, double limit, double value) {
  Op op("threshold", {x}, {{"limit", limit}, {"value", value}});
  const DType dtype = floating_dtype(x.dtype());
  const Tensor edge = limit_for(limit, dtype);
  const Tensor filler = host_scalar(value, dtype);
  op.keep_input();
  op.keep(edge);
  return op.record(map(Elementwise::threshold, dtype, {x, edge, filler, x}), [](const Backward& b) {
    if (!Backward::may_fuse()) return where(b.input() <= b.kept(0), 0, b.grad());
    const Tensor zero = parameter(0, b.grad().dtype());
    return map_gradient(Elementwise::threshold, {b.input(), b.kept(0), zero, b.grad()});
  });
}

Tensor prelu(const Tensor& x, const Tensor& weight) {
  Op op("prelu", {x, weight});
  if (weight.rank() > 1 || (weight.numel() != 1 && (x.rank() < 2 || weight.numel() != x.size(1)))) {
    fail<ShapeError>("the weight must hold one slope, or a vector of one for each index of axis 1 of shape ", x.shape(),
                     ", but has shape ", weight.shape());
  }
  op.keep_input(0);
  if (op.wants(0)) op.keep_input(1);
  const Tensor slopes = reshape(weight, slopes_shape(weight.numel(), x));
  return op.record(map(Elementwise::leak, floating_dtype(promote(x.dtype(), weight.dtype())), {x, x, slopes}),
                   prelu_gradient);
}

std::vector<OpRow> detail::rectifier_rows() {
  return {
      {.name = "hardtanh",
       .summary = "x, limited to the bounds; the slope at a bound is 0.",
       .inputs = {{"x"}},
       .attrs = {attr("min", -1.0), attr("max", 1.0)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {hardtanh(x[0], {a.real("min"), a.real("max")})};
       },
       .samples = {{{{3, 7}}}, {{Shape{5}}, {{"min", -0.25}, {"max", 1.5}}}},
       .result = {.dtype = infer::floating},
       .batch = batch::elementwise},
      floating_row("relu6", "x, limited to between 0 and 6; the slope at both is 0.", run_unary<relu6>),
      floating_row("hardsigmoid", "relu6(x + 3) / 6.", run_unary<hardsigmoid>),
      floating_row("hardswish", "x * hardsigmoid(x).", run_unary<hardswish>),
      shrink_row("softshrink", "0 from -lambda to lambda, else x moved towards 0 by lambda.",
                 [](Inputs x, const Attrs& a) -> Outputs { return {softshrink(x[0], {a.real("lambda")})}; }),
      shrink_row("hardshrink", "0 from -lambda to lambda, else x.",
                 [](Inputs x, const Attrs& a) -> Outputs { return {hardshrink(x[0], {a.real("lambda")})}; }),
      {.name = "threshold",
       .summary = "value where x is at most the limit, else x.",
       .inputs = {{"x"}},
       .attrs = {required_attr("limit", Kind::number), required_attr("value", Kind::number)},
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {threshold(x[0], a.real("limit"), a.real("value"))}; },
       .samples = {{{{3, 7}}, {{"limit", 0.5}, {"value", -3.0}}}, {{Shape{5}}, {{"limit", -1.0}, {"value", -1.0}}}},
       .result = {.dtype = infer::floating},
       .batch = batch::elementwise},
      {.name = "prelu",
       .summary = "x above 0, else x times the weight, which has one slope or one for each index of axis 1.",
       .inputs = {{"x"}, {"weight"}},
       .run = run_binary<prelu>,
       .samples = {{{{2, 3, 4}, Shape{3}}}, {{{3, 7}, Shape{7}}}, {{Shape{5}, Shape{1}}}, {{Shape{}, Shape{}}}},
       .result = {infer::first_shape, infer::floating},
       .batch = batched_prelu},
  };
}

}  // namespace subgrad
