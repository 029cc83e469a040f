#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/nn/loss_parts.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>

namespace subgrad::detail {

Tensor reduced_losses(const Tensor& losses, Reduction reduction) {
  return reduction == Reduction::none ? losses : reduction == Reduction::sum ? sum(losses) : mean(losses);
}

Tensor gradient_of_each(const Backward& b, Reduction reduction) {
  const int64_t count = numel(broadcast_shapes(b.spec(0).shape, b.spec(1).shape));
  return reduction == Reduction::mean && count > 1 ? widened(b.grad()) / count : widened(b.grad());
}

DType checked_pair(const Tensor& x, const Tensor& target) {
  const Shape shape = common_shape({x, target});
  if (shape != x.shape() && shape != target.shape()) {
    fail<ShapeError>("shapes ", x.shape(), " and ", target.shape(), " would both be repeated, to ", shape,
                     "; reshape one to the other");
  }
  return floating_dtype(promote(x.dtype(), target.dtype()));
}

int64_t class_axis(const Tensor& scores, const char* what) {
  require_floating(scores, what);
  if (scores.rank() == 0) fail<ShapeError>(what, " are a scalar, and need an axis of classes");
  return scores.rank() == 1 ? 0 : 1;
}

Labels checked_labels(const Tensor& scores, const Tensor& target, std::optional<int64_t> ignore_index) {
  const int64_t axis = scores.rank() == 1 ? 0 : 1;
  const Shape expected = infer::without(scores.shape(), axis);
  if (target.shape() != expected) {
    fail<ShapeError>("logits of shape ", scores.shape(), " need labels of shape ", expected, ", not ", target.shape());
  }
  if (!is_integer(target.dtype())) fail<DTypeError>("the labels must be integers, not ", target.dtype());
  Labels labels{cast(on_current_device(target), DType::int64), {}};
  if (ignore_index) {
    labels.counts = labels.classes != *ignore_index;
    labels.classes = where(labels.counts, labels.classes, 0);
  }
  const int64_t classes = scores.size(axis);
  const auto refuse = [](Scalar label, Details known) {
    fail<ValueError>("label ", label, " is out of range for ", known[0], " classes; to skip it, set ignore_index");
  };
  check_range(labels.classes, {0, classes - 1, refuse, {&classes, 1}});
  return labels;
}

MaybeShape labelled_loss_shape(const PartialCall& call) {
  return is_reduced(call) ? Shape{} : infer::without(call.x(), call.rank() == 1 ? 0 : 1);
}

Tensor draw_labels(const PartialCall& call, const Shape& shape) {
  return draw_indices(shape, size_if_any(call, call.inputs[0] && call.rank() == 1 ? 0 : 1));
}

OpRow paired_loss_row(const char* name, const char* summary, Run run, InputSpec x, Domain target,
                      std::initializer_list<AttrSpec> more, const Attrs& variant) {
  OpRow row{.name = name,
            .summary = summary,
            .inputs = {x, {"target", target}},
            .attrs = {reduction_attr()},
            .run = run,
            .samples = {{{{3, 5}, {3, 5}}},
                        {{{2, 3}, Shape{3}}, {{"reduction", Reduction::sum}}},
                        {{Shape{4}, Shape{4}}, {{"reduction", Reduction::none}}}},
            .result = {[](const PartialCall& c) -> MaybeShape {
                         return is_reduced(c) ? Shape{} : infer::broadcast(c.x(0), c.x(1));
                       },
                       infer::floating}};
  row.attrs.insert(row.attrs.end(), more);
  if (!variant.empty()) row.samples.push_back({{{2, 3}, {2, 3}}, variant});
  return row;
}

}  // namespace subgrad::detail
