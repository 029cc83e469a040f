#include <subgrad/ops/arithmetic.hpp>
#include <subgrad/ops/copies.hpp>
#include <subgrad/ops/elementwise.hpp>
#include <subgrad/ops/gather.hpp>
#include <subgrad/ops/indices.hpp>
#include <subgrad/ops/logic.hpp>
#include <subgrad/ops/losses.hpp>
#include <subgrad/ops/reduce.hpp>
#include <subgrad/ops/rows.hpp>
#include <subgrad/ops/softmax.hpp>
#include <subgrad/ops/views.hpp>

namespace subgrad {

using namespace detail;

namespace {

Tensor reduced(const Tensor& losses, Reduction reduction) {
  return reduction == Reduction::none ? losses : reduction == Reduction::sum ? sum(losses) : mean(losses);
}

/// Mixes in the loss against a uniform target.
Tensor smoothed(const Tensor& losses, const Tensor& log_p, int64_t axis, double smoothing) {
  return smoothing == 0 ? losses : losses * (1 - smoothing) - mean(log_p, axis) * smoothing;
}

Tensor against_probabilities(const Tensor& log_p, const Tensor& target, int64_t axis,
                             const CrossEntropyOptions& options) {
  if (target.shape() != log_p.shape()) {
    fail<ShapeError>("a floating target holds probabilities, so its shape ", target.shape(),
                     " must be that of the logits, ", log_p.shape(), "; labels must be integers");
  }
  if (options.ignore_index) fail<ValueError>("ignore_index needs labels, but the target holds probabilities");
  // A class that is masked with -inf and has no probability adds nothing, where the product would be NaN.
  const Tensor terms = target * where(logical_and(target == 0, isinf(log_p)), 0, log_p);
  return reduced(smoothed(-sum(terms, axis), log_p, axis, options.label_smoothing), options.reduction);
}

Tensor against_labels(const Tensor& log_p, const Tensor& target, int64_t axis, const CrossEntropyOptions& options) {
  Shape expected = log_p.shape();
  expected.erase_at(axis);
  if (target.shape() != expected) {
    fail<ShapeError>("logits of shape ", log_p.shape(), " need labels of shape ", expected, ", not ", target.shape());
  }
  Tensor labels = as_int64(target, "labels");
  const Tensor counts = options.ignore_index ? labels != *options.ignore_index : Tensor();
  if (counts.defined()) labels = where(counts, labels, 0);
  if (const std::optional<int64_t> label = index_outside(labels, 0, log_p.size(axis) - 1)) {
    fail<ValueError>("label ", *label, " is out of range for ", log_p.size(axis),
                     " classes; to skip it, set ignore_index");
  }
  const Tensor picked = squeeze(take_along_axis(log_p, unsqueeze(labels, axis), axis), axis);
  const Tensor losses = smoothed(-picked, log_p, axis, options.label_smoothing);
  if (!counts.defined()) return reduced(losses, options.reduction);
  const Tensor counted = where(counts, losses, 0);
  return options.reduction == Reduction::mean ? sum(counted) / sum(counts) : reduced(counted, options.reduction);
}

AttrSpec reduction_attr() { return choice_attr("reduction", Reduction::mean, Reduction::none); }

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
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
  const Tensor log_p = log_softmax(cast(logits, compute_dtype(logits.dtype())), axis);
  const Tensor loss =
      (is_floating(target.dtype()) ? against_probabilities : against_labels)(log_p, target, axis, options);
  return op.result(cast(loss, promote(logits.dtype(), target.dtype())));
}

std::vector<OpRow> detail::loss_rows() {
  return {
      {.name = "cross_entropy",
       .summary = "The negative log-likelihood of labels, or of probabilities, under the softmax of axis 1.",
       .inputs = {{"logits"}, {"target", Domain::index}},
       .attrs = {optional_attr("ignore_index", Kind::integer), attr("label_smoothing", 0.0), reduction_attr()},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {cross_entropy(
             x[0], x[1],
             {a.optional_integer("ignore_index"), a.real("label_smoothing"), choice_of<Reduction>(a, "reduction")})};
       },
       .samples = {{{{4, 3}, Shape{4}}},
                   {{{6, 3}, Shape{6}}, {{"ignore_index", 1}, {"label_smoothing", 0.2}}},
                   {{{2, 3, 2}, {2, 2}}, {{"reduction", Reduction::none}}}}},
  };
}

}  // namespace subgrad
