#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/activations.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/functions.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/piecewise.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/nn/likelihood_losses.hpp>
#include <subgrad/ops/nn/loss_parts.hpp>
#include <subgrad/ops/nn/softmax.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/shape/views.hpp>

#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

/// The weights of the classes, laid along the class axis of `scores`.
Tensor along_classes(const Tensor& weight, const Tensor& scores) {
  Tensor laid = weight;
  for (int64_t axis = 2; axis < scores.rank(); ++axis) laid = unsqueeze(laid, -1);
  return laid;
}

DType checked_class_weights(const Tensor& scores, int64_t axis, const Tensor& weight) {
  require_vector(weight, scores.size(axis), "weight");
  return floating_result({scores, weight});
}

/// The weight of each example's class, or 0 if it is ignored.
Tensor example_weights(const Tensor& weight, const Labels& labels) {
  const Tensor weights = take(weight, labels.classes, 0);
  return labels.counts.defined() ? where(labels.counts, weights, 0) : weights;
}

/// The class weights as `dtype`. A mean does not depend on their scale, so there the largest in use becomes 1, and
/// their sum cannot overflow.
Tensor class_weights(const Tensor& weight, DType dtype, const Labels& labels, Reduction reduction) {
  if (reduction != Reduction::mean) return cast(weight, dtype);
  // The gradient of a weight is then the small difference between its class's loss and the mean.
  const Tensor wide = cast(weight, weight.requires_grad() && grad_enabled() ? DType::float64 : dtype);
  const Tensor largest = reduce_max(abs(example_weights(detach(wide), labels)));
  return wide / where(largest > 0, largest, 1);
}

/// For losses that have been multiplied by the `weights` of their examples.
Tensor weighted_total(Tensor losses, const Tensor& weights, const Labels& labels, Reduction reduction) {
  if (labels.counts.defined()) losses = where(labels.counts, losses, 0);
  if (reduction != Reduction::mean) return reduced_losses(losses, reduction);
  const Tensor total = sum(losses);
  return total / sum(weights);
}

/// `losses` times a weight that may be undefined, and may not add to their shape.
Tensor times_weight(const Tensor& losses, const Tensor& weight, const char* name) {
  if (!weight.defined()) return losses;
  if (common_shape({losses, weight}) != losses.shape())
    fail<ShapeError>("the ", name, " of shape ", weight.shape(), " does not broadcast to the losses, of shape ",
                     losses.shape());
  return losses * weight;
}

DType with_weights(DType dtype, InputList weights) {
  for (const Tensor& weight : weights) dtype = weight.defined() ? promote(dtype, weight.dtype()) : dtype;
  return dtype;
}

/// `factor` times `x`, in which a factor of 0 wins over an infinity.
Tensor times_or_zero(const Tensor& factor, const Tensor& x) {
  return factor * where(logical_and(factor == 0, isinf(x)), 0, x);
}

Tensor divergence_rule(const Backward& b, const KlDivOptions& options) {
  const DType dtype = compute_dtype(b.grad().dtype());
  const Tensor x = cast(b.input(0), dtype);
  const Tensor target = cast(b.input(1), dtype);
  const int64_t batch = options.batch_mean ? broadcast_shapes(x.shape(), target.shape())[0] : 0;
  const Tensor g = batch > 0 ? widened(b.grad()) / batch : gradient_of_each(b, options.reduction);
  const Tensor is_zero = target == (options.log_target ? -HUGE_VAL : 0.0);
  Tensor gradient;
  if (options.log_target) {
    // In two halves, since the probability may be out of range where the gradient is not.
    const Tensor root = exp(target * 0.5);
    if (b.index() == 0) {
      gradient = g * root * -root;
    } else {
      const Tensor factor = where(is_zero, 0, target - x + 1);
      const Tensor is_large = root > 1;
      gradient = g * root * (factor * where(is_large, 1, root)) * where(is_large, root, 1);
    }
  } else {
    gradient = g * (b.index() == 0 ? -target : where(is_zero, 0, log(where(is_zero, 1, target)) - x + 1));
  }
  return fit_to(broadcast_to(gradient, common_shape({x, target})), b.spec());
}

void check_probabilities(const Tensor& probs) {
  if (probs.numel() == 0) return;
  const auto refuse = [](Scalar value, Details /*known*/) {
    fail<ValueError>("a probability must be from 0 to 1, not ", value,
                     "; for logits, use binary_cross_entropy_with_logits");
  };
  for (const Tensor& extreme : {reduce_min(probs), reduce_max(probs)})
    check_range(dense(extreme, DType::float64), {0.0, 1.0, refuse, {}});
}

Tensor floored(const Tensor& logarithm) { return clamp(logarithm, {.min = -100}); }

Tensor binary_losses(const Tensor& probs, const Tensor& target) {
  Op op("binary_cross_entropy", {probs, target});
  op.keep_inputs();
  const Tensor first = (target - 1) * floored(log1p(-probs));
  return op.record(first - target * floored(log(probs)), [](const Backward& b) {
    const Tensor& p = b.input(0);
    const Tensor slopes =
        b.index() == 0 ? (p - b.input(1)) / clamp(p * (1 - p), {.min = 1e-12}) : floored(log1p(-p)) - floored(log(p));
    return fit_to(b.grad() * slopes, b.spec());
  });
}

/// Away from 0 and 1, where the loss is cut off.
Tensor draw_probabilities(const PartialCall& call, const Shape& shape) {
  return cast(randint(1, 16, shape, DType::float32) / 16, call.inputs[0]->dtype);
}

InputSpec weight_input(const char* name) { return {name, Domain::positive, InputSpec::Count::optional}; }

/// `row`, with weights after its target.
OpRow with_weights(OpRow row, std::initializer_list<const char*> names) {
  Sample sample{{{2, 3}, {2, 3}}};
  for (const char* name : names) {
    row.inputs.push_back(weight_input(name));
    sample.shapes.push_back({3});
  }
  row.samples.push_back(sample);
  return row;
}

}  // namespace

Tensor nll_loss(const Tensor& log_probs, const Tensor& target, const NllOptions& options) {
  const Tensor& weight = options.weight;
  if (autocast_widens({log_probs, weight})) return nll_loss(as_float32(log_probs), target, options);
  ComposedOp op("nll_loss", {log_probs, target, weight},
                {{"ignore_index", options.ignore_index}, {"reduction", options.reduction}});
  const int64_t axis = class_axis(log_probs, "the log-probabilities");
  const DType dtype = checked_class_weights(log_probs, axis, weight);
  const Labels labels = checked_labels(log_probs, target, options.ignore_index);
  const Tensor chosen = squeeze(take_along_axis(log_probs, unsqueeze(labels.classes, axis), axis), axis);
  Tensor losses = -cast(chosen, compute_dtype(dtype));
  if (labels.counts.defined()) losses = where(labels.counts, losses, 0);
  if (weight.defined()) {
    const Tensor weights = example_weights(class_weights(weight, losses.dtype(), labels, options.reduction), labels);
    losses = weighted_total(losses * weights, weights, labels, options.reduction);
  } else {
    losses = labels.counts.defined() ? weighted_total(losses, labels.counts, labels, options.reduction)
                                     : reduced_losses(losses, options.reduction);
  }
  return op.result(cast(losses, dtype));
}

Tensor weighted_cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  if (!options.weight.defined()) return cross_entropy(logits, target, options);
  if (autocast_widens({logits, target, options.weight}))
    return weighted_cross_entropy(as_float32(logits), target, options);
  const double smoothing = options.label_smoothing;
  ComposedOp op(
      "weighted_cross_entropy", {logits, target, options.weight},
      {{"ignore_index", options.ignore_index}, {"label_smoothing", smoothing}, {"reduction", options.reduction}});
  const int64_t axis = class_axis(logits, "the logits");
  if (!(smoothing >= 0 && smoothing <= 1)) fail<ValueError>("label_smoothing must be from 0 to 1, not ", smoothing);
  const DType dtype = promote(checked_class_weights(logits, axis, options.weight), target.dtype());
  const Tensor wide = cast(logits, compute_dtype(dtype));
  const auto smoothed = [&](const Tensor& losses, const Tensor& scores, const Tensor& weights) {
    if (smoothing == 0) return losses;
    const Tensor log_p = log_softmax(scores, axis);
    const Tensor uniform = mean(times_or_zero(along_classes(weights, logits), log_p), axis) * smoothing;
    return losses * (1 - smoothing) - uniform;
  };
  if (is_floating(target.dtype())) {
    if (target.shape() != logits.shape())
      fail<ShapeError>("a floating target holds probabilities, so its shape ", target.shape(),
                       " must be that of the logits, ", logits.shape());
    const Tensor weight = cast(options.weight, wide.dtype());
    const Tensor losses =
        cross_entropy(wide, target * along_classes(weight, logits), {options.ignore_index, 0, Reduction::none});
    return op.result(cast(reduced_losses(smoothed(losses, wide, weight), options.reduction), dtype));
  }
  const Labels labels = checked_labels(logits, target, options.ignore_index);
  const Tensor weight = class_weights(options.weight, wide.dtype(), labels, options.reduction);
  const Tensor weights = example_weights(weight, labels);
  const Tensor losses = cross_entropy(wide, target, {options.ignore_index, 0, Reduction::none}) * weights;
  // The logits of an ignored example need not be finite.
  const Tensor scores =
      labels.counts.defined() && smoothing > 0 ? where(unsqueeze(labels.counts, axis), wide, 0) : wide;
  return op.result(cast(weighted_total(smoothed(losses, scores, weight), weights, labels, options.reduction), dtype));
}

Tensor kl_div(const Tensor& log_probs, const Tensor& target, const KlDivOptions& options) {
  if (autocast_widens({log_probs, target})) return kl_div(as_float32(log_probs), target, options);
  Op op("kl_div", {log_probs, target},
        {{"reduction", options.reduction}, {"log_target", options.log_target}, {"batch_mean", options.batch_mean}});
  const DType dtype = checked_pair(log_probs, target);
  if (options.batch_mean && options.reduction != Reduction::mean)
    fail<ValueError>("batch_mean needs the reduction mean, not ", name_of(options.reduction));
  const Tensor wanted = cast(target, compute_dtype(dtype));
  Tensor terms;
  if (options.log_target) {
    const Tensor root = exp(wanted * 0.5);
    terms = (wanted - log_probs) * root * root;
  } else {
    terms = wanted * (log(wanted) - log_probs);
  }
  terms = where(wanted == (options.log_target ? -HUGE_VAL : 0.0), 0, terms);
  if (options.batch_mean && terms.rank() == 0)
    fail<ShapeError>("batch_mean needs a batch axis, but the inputs are scalars");
  op.keep_inputs();
  return op.record(cast(options.batch_mean ? sum(mean(terms, 0)) : reduced_losses(terms, options.reduction), dtype),
                   [options](const Backward& b) { return divergence_rule(b, options); });
}

Tensor binary_cross_entropy(const Tensor& probs, const Tensor& target, const BinaryLossOptions& options) {
  if (autocast_widens({probs, target, options.weight})) return binary_cross_entropy(as_float32(probs), target, options);
  ComposedOp op("binary_cross_entropy", {probs, target, options.weight}, {{"reduction", options.reduction}});
  const DType dtype = with_weights(checked_pair(probs, target), {options.weight});
  const Tensor wide = cast(probs, compute_dtype(dtype));
  check_probabilities(alias_of(wide));
  const Tensor losses = times_weight(binary_losses(wide, cast(target, wide.dtype())), options.weight, "weight");
  return op.result(cast(reduced_losses(losses, options.reduction), dtype));
}

Tensor weighted_binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                                 const WeightedBinaryLossOptions& options) {
  if (autocast_widens({logits, target, options.weight, options.pos_weight}))
    return weighted_binary_cross_entropy_with_logits(as_float32(logits), target, options);
  ComposedOp op("weighted_binary_cross_entropy_with_logits", {logits, target, options.weight, options.pos_weight},
                {{"reduction", options.reduction}});
  const DType dtype = with_weights(checked_pair(logits, target), {options.weight, options.pos_weight});
  const Tensor x = cast(logits, compute_dtype(dtype));
  const Tensor wanted = cast(target, x.dtype());
  Tensor losses;
  if (options.pos_weight.defined()) {
    const Tensor positive = times_or_zero(wanted, softplus(-x));
    const Tensor negative = times_or_zero(1 - wanted, softplus(x));
    losses = times_weight(positive, options.pos_weight, "pos_weight") + negative;
  } else {
    losses = binary_cross_entropy_with_logits(x, wanted, {Reduction::none});
  }
  return op.result(cast(reduced_losses(times_weight(losses, options.weight, "weight"), options.reduction), dtype));
}

std::vector<OpRow> detail::likelihood_loss_rows() {
  const AttrSpec ignore_index = optional_attr("ignore_index", Kind::integer);
  const Sample by_pixel{{{2, 3, 2}, {2, 2}, Shape{3}}, {{"reduction", Reduction::none}}};
  return {
      {.name = "nll_loss",
       .summary = "Minus the log-probability of each label along axis 1, with a weight for each class.",
       .inputs = {{"log_probs"}, index_input("target", draw_labels), weight_input("weight")},
       .attrs = {ignore_index, reduction_attr()},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {nll_loss(x[0], x[1], {a.optional_integer("ignore_index"), reduction_of(a), x[2]})};
       },
       .samples = {{{{4, 3}, Shape{4}}}, {{{8, 3}, Shape{8}, Shape{3}}, {{"ignore_index", 1}}}, by_pixel},
       .result = {labelled_loss_shape}},
      {.name = "weighted_cross_entropy",
       .summary = "The op cross_entropy with a weight for each class.",
       .inputs = {{"logits"}, index_input("target", draw_labels), {"weight", Domain::positive}},
       .attrs = {ignore_index, attr("label_smoothing", 0.0), reduction_attr()},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {weighted_cross_entropy(
             x[0], x[1], {a.optional_integer("ignore_index"), a.real("label_smoothing"), reduction_of(a), x[2]})};
       },
       .samples = {{{{4, 3}, Shape{4}, Shape{3}}},
                   {{{8, 3}, Shape{8}, Shape{3}}, {{"ignore_index", 1}, {"label_smoothing", 0.2}}},
                   by_pixel},
       .result = {labelled_loss_shape}},
      paired_loss_row("kl_div",
                      "The terms of the Kullback-Leibler divergence of the log-probabilities from the target.",
                      [](Inputs x, const Attrs& a) -> Outputs {
                        return {kl_div(x[0], x[1], {reduction_of(a), a.flag("log_target"), a.flag("batch_mean")})};
                      },
                      {"log_probs"}, Domain::positive, {attr("log_target", false), attr("batch_mean", false)},
                      {{"log_target", true}, {"batch_mean", true}}),
      with_weights(
          paired_loss_row(
              "binary_cross_entropy", "The cross-entropy of the probabilities of class 1 against those of the target.",
              [](Inputs x, const Attrs& a) -> Outputs {
                return {binary_cross_entropy(x[0], x[1], {reduction_of(a), x[2]})};
              },
              {"probs", Domain::probability, InputSpec::Count::one, draw_probabilities}, Domain::probability),
          {"weight"}),
      with_weights(
          paired_loss_row(
              "weighted_binary_cross_entropy_with_logits",
              "The op binary_cross_entropy_with_logits with weights for the losses, and for their terms of class 1.",
              [](Inputs x, const Attrs& a) -> Outputs {
                return {weighted_binary_cross_entropy_with_logits(x[0], x[1], {reduction_of(a), x[2], x[3]})};
              },
              {"logits"}, Domain::probability),
          {"weight", "pos_weight"}),
  };
}

}  // namespace subgrad
