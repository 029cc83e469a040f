#pragma once

// What the files of the losses share.

#include <subgrad/autograd/engine/backward.hpp>
#include <subgrad/ops/nn/losses.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad::detail {

Tensor reduced_losses(const Tensor& losses, Reduction reduction);
/// In a rule, the gradient of each of the losses of a pair of inputs, in the dtype to compute in. It broadcasts to
/// them.
Tensor gradient_of_each(const Backward& b, Reduction reduction);

/// The dtype of a loss of operands that are compared element by element. It throws unless one has the other's shape
/// after broadcasting.
DType checked_pair(const Tensor& x, const Tensor& target);

/// The labels of `scores` as int64, with 0 for those that are ignored; and which are not, if there is an
/// `ignore_index`.
struct Labels {
  Tensor classes;
  Tensor counts;
};
Labels checked_labels(const Tensor& scores, const Tensor& target, std::optional<int64_t> ignore_index);
/// That of the classes in scores of shape [C] or [N, C, ...].
int64_t class_axis(const Tensor& scores, const char* what);

// For the rows.
inline AttrSpec reduction_attr() { return choice_attr("reduction", Reduction::mean, Reduction::none); }
inline Reduction reduction_of(const Attrs& attrs) { return choice_of<Reduction>(attrs, "reduction"); }
inline bool is_reduced(const PartialCall& call) { return reduction_of(call.attrs) != Reduction::none; }
MaybeShape labelled_loss_shape(const PartialCall& call);
Tensor draw_labels(const PartialCall& call, const Shape& shape);
/// The row of a loss of `x` and a target. `more` are its attributes after the reduction, and `variant` sets them in a
/// sample.
OpRow paired_loss_row(const char* name, const char* summary, Run run, InputSpec x, Domain target,
                      std::initializer_list<AttrSpec> more = {}, const Attrs& variant = {});

}  // namespace subgrad::detail
