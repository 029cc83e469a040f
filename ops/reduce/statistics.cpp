#include <subgrad/core/launch.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/reduce/statistics.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;
using kernels::Fold;

// Until an op returns, its totals and their gradients have the reduced axes in place at size 1.

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The sum of `term` of the inputs, computed and given as `compute`.
Tensor total_of(kernels::Map term, InputList inputs, AxisSet axes) {
  const Tensor& x = *inputs.begin();
  const Shape shape = reduced_shape(x.shape(), axes, true);
  return x.numel() == 0 ? filled(shape, 0, term.compute)
                        : run_sum_of({term.op, term.compute, axes}, shape, term.compute, inputs);
}

Tensor as_result(const Tensor& total, const Tensor& x, AxisSet axes, bool keepdims) {
  return reshape(dense(total, floating_dtype(x.dtype())), reduced_shape(x.shape(), axes, keepdims));
}

/// The sum of exp(x - largest), without the 1 of the largest element, which would round a small rest away.
Tensor exp_excess(const Tensor& x, const Tensor& largest, AxisSet axes) {
  const DType compute = largest.dtype();
  const kernels::ExpExcess kernel{axes};
  if (x.numel() == 0 || !supports(kernel)) {
    return total_of({Elementwise::lesser_exp, compute}, {x, largest}, axes) +
           (total_of({Elementwise::is_extreme, compute}, {x, largest}, axes) - 1);
  }
  Tensor excess = uninitialized(largest.shape(), compute);
  launch(kernel, {excess}, {x, largest});
  return excess;
}

/// exp(x) / sum(exp(x)) times `g`. The largest element is a constant, since it cancels.
Tensor composed_log_sum_exp_gradient(const Tensor& x, const Tensor& g, AxisSet axes) {
  const Tensor largest = cast(reduce_max(detach(x), axes.list(), {.keepdims = true}), compute_dtype(x.dtype()));
  const Tensor masked = x == -infinity;
  const Tensor terms = exp(where(masked, -infinity, x - largest));
  const Tensor total = where(isinf(largest), 1, sum(terms, axes.list(), {.keepdims = true}));
  return cast(terms * where(masked, 0, g / total), x.dtype());
}

Tensor run_norm(const Tensor& x, AxisSet axes, double p);

/// The standard deviation in float64, about the mean high + low. Only the squares of float64 data can leave that range.
Tensor deviation_of(const Tensor& x, const Tensor& high, const Tensor& low, AxisSet axes, double divisor) {
  constexpr DType wide = DType::float64;
  if (x.dtype() != wide) return sqrt(total_of({Elementwise::squared_deviation, wide}, {x, high, low}, axes) / divisor);
  const Tensor one = parameter(1, wide);
  return run_norm(map(Elementwise::weighted_deviation, wide, {x, high, low, one}), axes, 2) / std::sqrt(divisor);
}

/// A variance, or with `root` a standard deviation, in float64. For float64 data that leaves no spare digits, so the
/// mean has a second part: the mean of what the first left over.
Tensor dispersion(const char* name, bool root, const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  if (autocast_widens({x})) return dispersion(name, root, as_float32(x), axes, options);
  constexpr DType wide = DType::float64;
  Op op(name, {x}, {{"axes", axes}, {"keepdims", options.keepdims}, {"correction", options.correction}});
  const AxisSet reduced = checked_axes(axes, x.shape());
  if (std::isnan(options.correction)) fail<ValueError>("the correction must be a number, not NaN");
  const auto count = static_cast<double>(reduced_count(x.shape(), reduced));
  const double correction = options.correction;
  const double divisor = std::max(count - correction, 0.0);
  const Tensor high = run_reduce({Fold::sum, wide, reduced, count}, x, true, wide);
  const Tensor low = item_size(x.dtype()) == 8 ? total_of({kernels::Elementwise::sub, wide}, {x, high}, reduced) / count
                                               : filled(Shape::filled(x.shape().size(), 1), 0, wide);
  const Tensor result = root ? deviation_of(x, high, low, reduced, divisor)
                             : total_of({Elementwise::squared_deviation, wide}, {x, high, low}, reduced) / divisor;
  op.keep_input();
  op.keep(high);
  op.keep(low);
  if (root) op.keep(result);
  return op.record(
      as_result(root ? copy_of(result, floating_dtype(x.dtype())) : result, x, reduced, options.keepdims),
      [=](const Backward& b) {
        const Tensor& input = b.input();
        Tensor weight = cast(with_kept_axes(b.grad(), input.shape(), reduced), wide) / (root ? divisor : divisor / 2);
        if (root) {
          // Not the result, which its dtype has rounded.
          const Tensor y =
              Backward::may_fuse() ? b.kept(2) : stddev(cast(input, wide), reduced.list(), {true, correction});
          const Tensor flat = y == 0;
          weight = where(flat, 0, weight) / where(flat, 1, y);
        }
        if (Backward::may_fuse()) {
          return run_map({Elementwise::weighted_deviation, wide}, input.dtype(), {input, b.kept(0), b.kept(1), weight});
        }
        const Tensor precise = cast(input, wide);
        const Tensor near_zero = precise - mean(detach(precise), reduced.list(), {.keepdims = true});
        return cast((near_zero - mean(near_zero, reduced.list(), {.keepdims = true})) * weight, input.dtype());
      });
}

/// Any norm of finite `p`, in float64, from magnitudes divided by the one whose power is largest.
Tensor scaled_norm(const Tensor& x, AxisSet axes, double p) {
  const Tensor sizes = abs(cast(x, DType::float64));
  const Tensor scale = (p > 0 ? reduce_max : reduce_min)(sizes, axes.list(), {.keepdims = true});
  const Tensor total = sum(pow(sizes / scale, p), axes.list(), {.keepdims = true});
  return where(logical_and(scale > 0, scale < infinity), scale * pow(total, 1 / p), scale);
}

Tensor run_norm(const Tensor& x, AxisSet axes, double p) {
  const DType compute = compute_dtype(floating_dtype(x.dtype()));
  if (x.numel() == 0) return filled(reduced_shape(x.shape(), axes, true), p < 0 ? infinity : 0, compute);
  if (p == 0) return sum(x != 0, axes.list(), {.keepdims = true, .dtype = DType::int64});
  if (p == 1) return total_of({Elementwise::abs, compute}, {x}, axes);
  const kernels::EuclideanNorm kernel{axes, compute};
  if (p != 2 || !supports(kernel)) return scaled_norm(x, axes, p);
  Tensor lengths = uninitialized(reduced_shape(x.shape(), axes, true), DType::float64);
  launch(kernel, {lengths}, {x});
  return lengths;
}

Tensor norm_gradient(const Backward& b, AxisSet axes, double p) {
  const Tensor& x = b.input();
  const Tensor g = with_kept_axes(b.grad(), x.shape(), axes);
  if (p == 0) return where(filled(x.shape(), false, DType::boolean), g, 0);
  if (p == 1) return where(x == 0, 0, sign(x) * g);
  // The norm is taken in float64, as it was before its dtype rounded it.
  if (p == 2 && Backward::may_fuse()) {
    const Tensor length = dense(b.kept(), compute_dtype(x.dtype()));
    const Tensor root = run_map({Elementwise::sqrt, DType::float64}, length.dtype(), {b.kept()});
    return map(Elementwise::direction, x.dtype(), {x, length, root, g});
  }
  const Tensor precise = cast(x, DType::float64);
  const Tensor y = Backward::may_fuse() ? b.kept() : norm(precise, axes.list(), {true, p});
  // A Euclidean norm is smooth at a zero element, and so is its rule.
  const Tensor flat = p == 2 ? y == 0 : logical_or(x == 0, y == 0);
  const Tensor ratio = where(flat, 1, precise) / where(flat, 1, y);
  return cast(where(flat, 0, (p == 2 ? ratio : sign(ratio) * pow(abs(ratio), p - 1)) * g), x.dtype());
}

Tensor truth_over(const char* name, Fold fold, const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  Op op(name, {x}, {{"axes", axes}, {"keepdims", options.keepdims}});
  const AxisSet reduced = checked_axes(axes, x.shape());
  return op.untracked(
      run_reduce({fold, DType::int32, reduced}, cast(x, DType::boolean), options.keepdims, DType::boolean));
}

template <auto F>
Outputs run_plain(Inputs x, const Attrs& a) {
  return {F(x[0], a.axes(), {a.flag("keepdims")})};
}

template <auto F>
OpRow spread_row(const char* name, const char* summary) {
  return reduction_row(name, summary,
                       [](Inputs x, const Attrs& a) -> Outputs {
                         return {F(x[0], a.axes(), {a.flag("keepdims"), a.real("correction")})};
                       },
                       {attr("correction", 0.0)}, {{{"correction", 1}}});
}

}  // namespace

Tensor logsumexp(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  if (autocast_widens({x})) return logsumexp(as_float32(x), axes, options);
  Op op("logsumexp", {x}, {{"axes", axes}, {"keepdims", options.keepdims}});
  const AxisSet reduced = checked_axes(axes, x.shape());
  const DType compute = compute_dtype(floating_dtype(x.dtype()));
  const Tensor largest = run_reduce({Fold::max, compute, reduced}, x, true, compute);
  const Tensor excess = exp_excess(x, largest, reduced);
  op.keep_input();
  op.keep(largest);
  op.keep(excess);
  return op.record(as_result(largest + log1p(excess), x, reduced, options.keepdims), [=](const Backward& b) {
    const Tensor g = with_kept_axes(b.grad(), b.spec().shape, reduced);
    if (!Backward::may_fuse()) return composed_log_sum_exp_gradient(b.input(), g, reduced);
    const Tensor weight = g / (b.kept(1) + 1);
    return map(Elementwise::weighted_exp, g.dtype(), {b.input(), b.kept(0), weight});
  });
}

Tensor var(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  return dispersion("var", false, x, axes, options);
}

Tensor stddev(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  return dispersion("stddev", true, x, axes, options);
}

Tensor norm(const Tensor& x, const Axes& axes, const NormOptions& options) {
  if (autocast_widens({x})) return norm(as_float32(x), axes, options);
  const double p = options.p;
  const AttrList attrs = {{"axes", axes}, {"keepdims", options.keepdims}, {"p", p}};
  if (std::isinf(p) && x.defined() && x.numel() > 0) {
    ComposedOp op("norm", {x}, attrs);
    const Tensor sizes = abs(cast(x, floating_dtype(x.dtype())));
    return op.result((p > 0 ? reduce_max : reduce_min)(sizes, axes, {.keepdims = options.keepdims}));
  }
  Op op("norm", {x}, attrs);
  const AxisSet reduced = checked_axes(axes, x.shape());
  if (std::isnan(p)) fail<ValueError>("p must be a number, not NaN");
  op.keep_input();
  const Tensor lengths = run_norm(x, reduced, p);
  op.keep(lengths);
  return op.record(as_result(copy_of(lengths, floating_dtype(x.dtype())), x, reduced, options.keepdims),
                   [=](const Backward& b) { return norm_gradient(b, reduced, p); });
}

Tensor any(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return truth_over("any", Fold::max, x, axes, options);
}

Tensor all(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return truth_over("all", Fold::min, x, axes, options);
}

std::vector<OpRow> detail::statistic_rows() {
  return {
      giving(infer::floating,
             reduction_row("logsumexp", "log(sum(exp(x))), without overflow or underflow.", run_plain<logsumexp>)),
      giving(
          infer::floating,
          spread_row<var>("var", "The sum of squared deviations from the mean, over the count less the correction.")),
      giving(infer::floating, spread_row<stddev>("stddev", "The square root of the variance.")),
      giving(infer::floating, reduction_row("norm", "sum(|x|^p)^(1/p); p may be 0 or infinite.",
                                            [](Inputs x, const Attrs& a) -> Outputs {
                                              return {norm(x[0], a.axes(), {a.flag("keepdims"), a.real("p")})};
                                            },
                                            {attr("p", 2.0)}, {{{"p", 1}}, {{"p", 3.5}}, {{"p", infinity}}})),
      giving(infer::boolean, reduction_row("any", "Whether any element is not zero.", run_plain<any>)),
      giving(infer::boolean, reduction_row("all", "Whether no element is zero.", run_plain<all>)),
  };
}

}  // namespace subgrad
