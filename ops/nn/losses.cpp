#include <subgrad/core/launch.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/activations.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/elementwise/slope.hpp>
#include <subgrad/ops/nn/device_rows.hpp>
#include <subgrad/ops/nn/likelihood_losses.hpp>
#include <subgrad/ops/nn/loss_parts.hpp>
#include <subgrad/ops/nn/softmax.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

/// Mixes in the loss against a uniform target.
Tensor smoothed(const Tensor& losses, const Tensor& log_p, int64_t axis, double smoothing) {
  return smoothing == 0 || log_p.size(axis) == 0 ? losses : losses * (1 - smoothing) - mean(log_p, axis) * smoothing;
}

Tensor against_probabilities(const Tensor& logits, const Tensor& target, int64_t axis,
                             const CrossEntropyOptions& options) {
  if (target.shape() != logits.shape()) {
    fail<ShapeError>("a floating target holds probabilities, so its shape ", target.shape(),
                     " must be that of the logits, ", logits.shape(), "; labels must be integers");
  }
  if (options.ignore_index) fail<ValueError>("ignore_index needs labels, but the target holds probabilities");
  const Tensor log_p = log_softmax(logits, axis);
  // A class that is masked with -inf and has no probability adds nothing, where the product would be NaN.
  const Tensor terms = target * where(logical_and(target == 0, isinf(log_p)), 0, log_p);
  return reduced_losses(smoothed(-sum(terms, axis), log_p, axis, options.label_smoothing), options.reduction);
}

/// g times the softmax of `x` less the target, along the last axis. Rows with the label -1 get 0.
Tensor composed_label_gradient(const Tensor& x, const Tensor& labels, double smoothing, const Tensor& g) {
  const int64_t classes = x.size(-1);
  const Tensor column = unsqueeze(labels, -1);
  const Tensor counts = column >= 0;
  const Tensor is_label = column == arange(classes);
  const Tensor p = softmax(where(counts, x, 0));
  // Not 1 - p, which is 0 for a confident prediction.
  const Tensor miss = sum(where(is_label, 0, p), -1, {.keepdims = true});
  const Tensor residual = where(is_label, smoothing - miss, p) - smoothing / static_cast<double>(classes);
  return where(counts, residual * unsqueeze(g, -1), 0);
}

/// What the kernel `CrossEntropy` gives.
Tensor composed_label_losses(const Tensor& logits, const Tensor& labels, double smoothing) {
  const Tensor log_p = log_softmax(logits);
  const Tensor chosen = sum(where(unsqueeze(labels, -1) == arange(logits.size(-1)), log_p, 0), -1);
  return where(labels >= 0, smoothed(0 - chosen, log_p, -1, smoothing), 0);
}

/// The loss of each example, in the compute dtype. The logits have that dtype too unless the `kernels_convert`, and the
/// classes last. The labels are -1 where ignored.
Tensor label_losses(const Tensor& logits, const Tensor& labels, double smoothing) {
  Op op("cross_entropy", {logits, labels});
  op.keep_inputs();
  const kernels::CrossEntropy kernel{smoothing};
  const bool fused = supports(kernel);
  const DType compute = compute_dtype(logits.dtype());
  Tensor losses = fused ? uninitialized(labels.shape(), compute) : composed_label_losses(logits, labels, smoothing);
  if (fused) {
    const Tensor normalizers = uninitialized({labels.numel(), 3}, compute);
    launch(kernel, {losses, normalizers}, {logits, labels});
    op.keep(normalizers);
  }
  return op.record(std::move(losses), [=](const Backward& b) {
    const Tensor& x = b.input(0);
    if (!fused || !Backward::may_fuse())
      return fit_to(composed_label_gradient(widened(x), b.input(1), smoothing, b.grad()), b.spec());
    Tensor dx = uninitialized(x.shape(), x.dtype());
    launch(kernels::CrossEntropyGradient{kernel}, {dx}, {x, b.input(1), b.kept(), dense(b.grad(), compute)});
    return dx;
  });
}

/// `logits` with the classes moved from axis 1 to the end, and contiguous.
Tensor with_classes_last(const Tensor& logits) {
  if (logits.rank() <= 2) return logits.is_contiguous() ? logits : contiguous(logits);
  Ints order{0};
  for (int64_t axis = 2; axis < logits.rank(); ++axis) order.push_back(axis);
  order.push_back(1);
  return contiguous(permute(logits, order));
}

Tensor against_labels(const Tensor& logits, const Tensor& target, int64_t /*axis*/,
                      const CrossEntropyOptions& options) {
  const auto [classes, counts] = checked_labels(logits, target, options.ignore_index);
  const Tensor labels = dense(classes, DType::int64);
  const Tensor losses = label_losses(with_classes_last(logits), counts.defined() ? where(counts, labels, -1) : labels,
                                     options.label_smoothing);
  if (counts.defined() && options.reduction == Reduction::mean) return sum(losses) / sum(counts);
  return reduced_losses(losses, options.reduction);
}

Tensor each_binary_loss(const Tensor& logits, const Tensor& target) {
  Op op("binary_cross_entropy_with_logits", {logits, target});
  op.keep_inputs();
  return op.record(map(Elementwise::binary_loss, logits.dtype(), {logits, target}), [](const Backward& b) {
    const Tensor& x = b.input(0);
    const Tensor& g = b.grad();
    if (b.index() == 1) return fit_to(-g * x, b.spec());
    if (Backward::may_fuse())
      return fit_to(map(Elementwise::binary_loss_gradient, g.dtype(), {x, b.input(1), g}), b.spec());
    // sigmoid(x) - target, in a form that keeps both tails.
    const Tensor wanted = widened(b.input(1));
    return fit_to(
        times_slope(softplus_derivatives, x, g * (1 - wanted)) - times_slope(softplus_derivatives, -x, g * wanted),
        b.spec());
  });
}

Tensor binary_loss(const Tensor& logits, const Tensor& target, Reduction reduction) {
  return reduced_losses(each_binary_loss(logits, target), reduction);
}

/// The mean of the squares. With the kernel for the norm, a float32 square that overflows does it no harm.
Tensor mean_square(const Tensor& x) {
  Op op("mse_loss", {x});
  const auto count = static_cast<double>(x.numel());
  const AxisSet axes = checked_axes(all_axes, x.shape());
  Tensor total;
  if (const kernels::EuclideanNorm kernel{axes, x.dtype()}; x.dtype() == DType::float32 && supports(kernel)) {
    const Tensor length = uninitialized(reduced_shape(x.shape(), axes, true), DType::float64);
    launch(kernel, {length}, {x});
    total = reshape(square(length), {});
  } else {
    total = run_sum_of({Elementwise::square, x.dtype(), axes}, {}, x.dtype(), {x});
  }
  op.keep_input();
  return op.record(cast(total / count, x.dtype()),
                   [count](const Backward& b) { return b.input() * (b.grad() * (2 / count)); });
}

Tensor squared_error(const Tensor& x, const Tensor& target, Reduction reduction) {
  const Tensor errors = x - target;
  return reduction == Reduction::mean && errors.numel() > 1 ? mean_square(errors)
                                                            : reduced_losses(square(errors), reduction);
}

/// `loss` of operands that are compared element by element, with `x` in the dtype to compute in.
Tensor paired_loss(const char* name, Tensor (*loss)(const Tensor&, const Tensor&, Reduction), const Tensor& x,
                   const Tensor& target, Reduction reduction) {
  if (autocast_widens({x, target})) return paired_loss(name, loss, as_float32(x), target, reduction);
  ComposedOp op(name, {x, target}, {{"reduction", reduction}});
  const DType dtype = checked_pair(x, target);
  return op.result(cast(loss(cast(x, compute_dtype(dtype)), target, reduction), dtype));
}

template <auto F>
OpRow paired_row(const char* name, const char* summary, InputSpec x, Domain target) {
  OpRow row = paired_loss_row(
      name, summary, [](Inputs v, const Attrs& a) -> Outputs { return {F(v[0], v[1], {reduction_of(a)})}; }, x, target);
  row.batch = batch::paired_loss;
  return row;
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  if (options.weight.defined()) return weighted_cross_entropy(logits, target, options);
  const bool widens = autocast_widens({logits, target});
  if (widens && needs_cast(logits)) return cross_entropy(as_float32(logits), target, options);
  ComposedOp op("cross_entropy", {logits, target},
                {{"ignore_index", options.ignore_index},
                 {"label_smoothing", options.label_smoothing},
                 {"reduction", options.reduction}});
  require_floating(logits, "the logits");
  if (logits.rank() == 0) fail<ShapeError>("the logits are a scalar, and need an axis of classes");
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    fail<ValueError>("label_smoothing must be from 0 to 1, not ", options.label_smoothing);
  }
  const int64_t axis = logits.rank() == 1 ? 0 : 1;
  const bool has_labels = !is_floating(target.dtype());
  const Tensor scores = has_labels && kernels_convert(logits) ? logits : cast(logits, compute_dtype(logits.dtype()));
  const Tensor loss = (has_labels ? against_labels : against_probabilities)(scores, target, axis, options);
  return op.result(cast(loss, widens ? DType::float32 : promote(logits.dtype(), target.dtype())));
}

Tensor mse_loss(const Tensor& x, const Tensor& target, const LossOptions& options) {
  return paired_loss("mse_loss", squared_error, x, target, options.reduction);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const LossOptions& options) {
  return paired_loss("binary_cross_entropy_with_logits", binary_loss, logits, target, options.reduction);
}

std::vector<OpRow> detail::loss_rows() {
  return {
      {.name = "cross_entropy",
       .summary = "The negative log-likelihood of labels, or of probabilities, under the softmax of axis 1.",
       .inputs = {{"logits"}, index_input("target", draw_labels)},
       .attrs = {optional_attr("ignore_index", Kind::integer), attr("label_smoothing", 0.0), reduction_attr()},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {cross_entropy(
             x[0], x[1],
             {a.optional_integer("ignore_index"), a.real("label_smoothing"), choice_of<Reduction>(a, "reduction")})};
       },
       .samples = {{{{4, 3}, Shape{4}}},
                   {{{6, 3}, Shape{6}}, {{"ignore_index", 1}, {"label_smoothing", 0.2}}},
                   {{{2, 3, 2}, {2, 2}}, {{"reduction", Reduction::none}}}},
       .result = {labelled_loss_shape},
       .batch = batch::class_loss},
      paired_row<mse_loss>("mse_loss", "The squared difference from the target.", {"x"}, Domain::real),
      paired_row<binary_cross_entropy_with_logits>(
          "binary_cross_entropy_with_logits",
          "The cross-entropy of sigmoid(logits) against the probability of class 1.", {"logits"}, Domain::probability),
  };
}

}  // namespace subgrad
