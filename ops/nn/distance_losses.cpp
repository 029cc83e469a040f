#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/nn/distance_losses.hpp>
#include <subgrad/ops/nn/loss_parts.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/ops/reduce/statistics.hpp>
#include <subgrad/ops/shape/views.hpp>

#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

Tensor errors_of(const Tensor& x, const Tensor& target) {
  return cast(x, compute_dtype(checked_pair(x, target))) - target;
}

/// The slope of Huber's loss with that `width`, divided by the width if `has_unit_slope`.
Tensor huber_slopes(const Tensor& errors, double width, bool has_unit_slope) {
  if (width == 0) return sign(errors);
  const Tensor slopes = clamp(errors, -width, width);
  return has_unit_slope && width != 1 ? slopes / width : slopes;
}

Tensor record_huber(Op& op, const Tensor& x, const Tensor& target, Reduction reduction, double width,
                    bool has_unit_slope) {
  const Tensor errors = errors_of(x, target);
  Tensor losses;
  if (width == 0) {
    losses = abs(errors);
  } else {
    const Tensor inner = clamp(errors, -width, width);
    losses = (has_unit_slope && width != 1 ? inner / width : inner) * (errors - inner * 0.5);
  }
  op.keep_inputs();
  return op.record(cast(reduced_losses(losses, reduction), checked_pair(x, target)), [=](const Backward& b) {
    const Tensor slopes = huber_slopes(errors_of(b.input(b.index()), b.input(1 - b.index())), width, has_unit_slope);
    return fit_to(slopes * gradient_of_each(b, reduction), b.spec());
  });
}

/// The vectors of one operand of a cosine. `axis` counts from the end of `shape`, to which the operand broadcasts.
struct Vectors {
  Tensor lengths;
  /// The lengths, but at least `eps`.
  Tensor divisors;
  Tensor directions;

  Vectors(const Tensor& given, const Shape& shape, DType dtype, int64_t axis, double eps) {
    Tensor x = cast(on_current_device(given), compute_dtype(dtype));
    if (x.rank() < -axis || x.size(axis) != shape.end()[axis]) x = broadcast_to(x, shape);
    lengths = norm(x, axis, {.keepdims = true});
    divisors = clamp(lengths, {.min = eps});
    directions = x / divisors;
  }
};

Tensor cosine_rule(const Backward& b, int64_t axis, double eps) {
  const Shape shape = common_shape({b.input(0), b.input(1)});
  const Vectors own(b.input(b.index()), shape, b.grad().dtype(), axis, eps);
  const Vectors other(b.input(1 - b.index()), shape, b.grad().dtype(), axis, eps);
  const Tensor cosines = sum(own.directions * other.directions, axis, {.keepdims = true});
  const Tensor turn = other.directions - own.directions * where(own.lengths < eps, 0, cosines);
  // The divisor goes to the factor that it cannot take out of range.
  const Tensor is_short = own.divisors < 1;
  const Tensor g = unsqueeze(widened(b.grad()), axis) / where(is_short, 1, own.divisors);
  return fit_to(g * (turn / where(is_short, own.divisors, 1)), b.spec());
}

MaybeShape cosine_shape(const PartialCall& call) {
  const Shape shape = infer::broadcast(call.x(0), call.x(1));
  return call.is_pending("axis") ? infer::any_sizes(std::ssize(shape) - 1)
                                 : infer::without(shape, call.attrs.integer("axis"));
}

Tensor draw_signs(const PartialCall& /*call*/, const Shape& shape) { return randint(0, 2, shape) * 2 - 1; }

}  // namespace

Tensor l1_loss(const Tensor& x, const Tensor& target, const LossOptions& options) {
  if (autocast_widens({x, target})) return l1_loss(as_float32(x), target, options);
  ComposedOp op("l1_loss", {x, target}, {{"reduction", options.reduction}});
  return op.result(cast(reduced_losses(abs(errors_of(x, target)), options.reduction), checked_pair(x, target)));
}

Tensor huber_loss(const Tensor& x, const Tensor& target, const HuberOptions& options) {
  if (autocast_widens({x, target})) return huber_loss(as_float32(x), target, options);
  Op op("huber_loss", {x, target}, {{"reduction", options.reduction}, {"delta", options.delta}});
  if (!(options.delta > 0 && std::isfinite(options.delta)))
    fail<ValueError>("delta must be finite and above 0, not ", options.delta);
  return record_huber(op, x, target, options.reduction, options.delta, false);
}

Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, const SmoothL1Options& options) {
  if (autocast_widens({x, target})) return smooth_l1_loss(as_float32(x), target, options);
  Op op("smooth_l1_loss", {x, target}, {{"reduction", options.reduction}, {"beta", options.beta}});
  if (!(options.beta >= 0 && std::isfinite(options.beta)))
    fail<ValueError>("beta must be finite and 0 or more, not ", options.beta);
  return record_huber(op, x, target, options.reduction, options.beta, true);
}

Tensor cosine_similarity(const Tensor& x, const Tensor& y, int64_t axis, const CosineOptions& options) {
  if (autocast_widens({x, y})) return cosine_similarity(as_float32(x), y, axis, options);
  Op op("cosine_similarity", {x, y}, {{"axis", axis}, {"eps", options.eps}});
  if (!(options.eps >= 0)) fail<ValueError>("eps must be 0 or more, not ", options.eps);
  const Shape shape = common_shape({x, y});
  const int64_t from_end = static_cast<int64_t>(checked_axis(axis, shape)) - std::ssize(shape);
  const DType dtype = floating_dtype(promote(x.dtype(), y.dtype()));
  const Vectors first(x, shape, dtype, from_end, options.eps);
  const Vectors second(y, shape, dtype, from_end, options.eps);
  op.keep_inputs();
  return op.record(cast(sum(first.directions * second.directions, from_end), dtype),
                   [from_end, eps = options.eps](const Backward& b) { return cosine_rule(b, from_end, eps); });
}

Tensor cosine_embedding_loss(const Tensor& x, const Tensor& y, const Tensor& target,
                             const CosineEmbeddingOptions& options) {
  if (autocast_widens({x, y})) return cosine_embedding_loss(as_float32(x), y, target, options);
  ComposedOp op("cosine_embedding_loss", {x, y, target},
                {{"margin", options.margin}, {"reduction", options.reduction}});
  const Shape shape = common_shape({x, y});
  if (shape.empty()) fail<ShapeError>("the inputs are scalars, and need an axis of features");
  if (target.shape() != infer::without(shape, -1)) {
    fail<ShapeError>("pairs of shape ", shape, " need a target of shape ", infer::without(shape, -1), ", not ",
                     target.shape());
  }
  const DType dtype = floating_dtype(promote(x.dtype(), y.dtype()));
  const Tensor cosines = cosine_similarity(cast(x, compute_dtype(dtype)), y, -1);
  const Tensor unlike = where(target == -1, clamp(cosines - options.margin, {.min = 0}), 0);
  const Tensor losses = where(target == 1, 1 - cosines, unlike);
  return op.result(cast(reduced_losses(losses, options.reduction), dtype));
}

std::vector<OpRow> detail::distance_loss_rows() {
  const std::vector<InputSpec> pair{{"x", Domain::nonzero}, {"y", Domain::nonzero}};
  return {
      paired_loss_row(
          "l1_loss", "The absolute difference from the target.",
          [](Inputs x, const Attrs& a) -> Outputs { return {l1_loss(x[0], x[1], {reduction_of(a)})}; }, {"x"},
          Domain::real),
      paired_loss_row("huber_loss", "Half the squared difference up to delta, and a line beyond.",
                      [](Inputs x, const Attrs& a) -> Outputs {
                        return {huber_loss(x[0], x[1], {reduction_of(a), a.real("delta")})};
                      },
                      {"x"}, Domain::real, {attr("delta", 1.0)}, {{"delta", 1.5}}),
      paired_loss_row("smooth_l1_loss", "The absolute difference, rounded to a parabola within beta.",
                      [](Inputs x, const Attrs& a) -> Outputs {
                        return {smooth_l1_loss(x[0], x[1], {reduction_of(a), a.real("beta")})};
                      },
                      {"x"}, Domain::real, {attr("beta", 1.0)}, {{"beta", 1.5}}),
      {.name = "cosine_similarity",
       .summary = "The cosine of the angle between the vectors along an axis.",
       .inputs = pair,
       .attrs = {attr("axis", 1), attr("eps", 1e-8)},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {cosine_similarity(x[0], x[1], a.integer("axis"), {a.real("eps")})};
       },
       .samples = {{{{3, 4}, {3, 4}}}, {{{2, 3, 2}, {3, 2}}, {{"axis", -2}}}},
       .result = {cosine_shape, infer::floating}},
      {.name = "cosine_embedding_loss",
       .summary = "Draws together the directions of pairs whose target is 1, and parts those of -1.",
       .inputs = {pair[0], pair[1], index_input("target", draw_signs)},
       .attrs = {attr("margin", 0.0), reduction_attr()},
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {cosine_embedding_loss(x[0], x[1], x[2], {a.real("margin"), reduction_of(a)})};
       },
       // A cosine is rounded, so where it equals the margin, the order of a sum decides on which side it falls.
       .samples = {{{{4, 3}, {4, 3}, Shape{4}}, {{"margin", 0.137}}},
                   {{{3, 5}, {3, 5}, Shape{3}}, {{"margin", -0.263}, {"reduction", Reduction::none}}}},
       .result = {
           [](const PartialCall& c) -> MaybeShape { return is_reduced(c) ? Shape{} : c.x(2); },
           [](const PartialCall& c) { return floating_dtype(promote(c.inputs[0]->dtype, c.inputs[1]->dtype)); }}},
  };
}

}  // namespace subgrad
