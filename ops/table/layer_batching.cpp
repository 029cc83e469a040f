// A layer whose parameters are shared takes the examples as further rows. With parameters for each example, as
// per-example gradients have, it takes them as further matrices or channels.

#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/linalg/matmul.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/batching.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

bool shares_parameters(const BatchedCall& call) {
  return std::find(call.mapped.begin() + 1, call.mapped.end(), true) == call.mapped.end();
}

/// `x` with `axis` and the next one merged.
Tensor merged(const Tensor& x, int64_t axis) {
  return reshape(x, infer::with(infer::without(x.shape(), axis), axis, x.size(axis) * x.size(axis + 1)));
}

/// Several steps take a half type in float32, so that the result is rounded once.
Tensor wide(const BatchedCall& call, const Tensor& x) { return cast(x, compute_dtype(call.examples[0].dtype())); }
Outputs narrowed(const BatchedCall& call, const Tensor& y) { return call.fitted(cast(y, call.examples[0].dtype())); }

/// The op on `x`, which is [examples, images, channels, ...], with the channels of all examples side by side. So are
/// the first axes of its parameters.
Outputs as_further_channels(const BatchedCall& call, const Tensor& x, const Attrs& changed) {
  std::vector<Tensor> inputs = call.inputs;
  inputs[0] = merged(moved_axis(x, 0, 1), 1);
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (inputs[i].defined()) inputs[i] = merged(call.batched(i), 0);
  }
  const Tensor y = call.run(inputs, changed)[0];
  Shape apart = infer::with(y.shape(), 1, y.size(1) / call.size);
  apart.insert_at(1, call.size);
  return call.fitted(moved_axis(reshape(y, apart), 1, 0));
}

Outputs as_further_images(const BatchedCall& call, const Tensor& x) {
  std::vector<Tensor> inputs = call.inputs;
  inputs[0] = merged(x, 0);
  return call.fitted(call.run(inputs)[0]);
}

/// The loss of each element. A loss with a third input, such as weights, has a mean of its own, and is declined.
Tensor unreduced(const BatchedCall& call, const Tensor& x, const Tensor& target) {
  if (std::ranges::count_if(call.inputs, &Tensor::defined) > 2) return {};
  std::vector<Tensor> inputs{wide(call, x), target};
  inputs.resize(call.inputs.size());
  Attrs changed;
  changed.set("reduction", std::string("none"));
  return call.run(inputs, changed)[0];
}

Tensor row_for_each(const BatchedCall& call, const Tensor& x) { return reshape(x, {call.size, x.numel() / call.size}); }

Outputs reduced(const BatchedCall& call, const Tensor& losses) {
  if (!losses.defined()) return {};
  const std::string& reduction = call.attrs.word("reduction");
  if (reduction == "none") return narrowed(call, losses);
  if (reduction == "sum") return narrowed(call, sum(row_for_each(call, losses), 1));
  return reduction == "mean" ? narrowed(call, mean(row_for_each(call, losses), 1)) : Outputs{};
}

}  // namespace

Outputs batch::matrix_product(const BatchedCall& call) {
  if (!call.mapped[1] && call.rank(1) <= 2) return call.run(call.inputs);
  if (!call.mapped[0] && call.rank(0) == 2 && call.rank(1) == 1)
    return call.run({call.inputs[1], transpose(call.inputs[0])});
  const int64_t rank = std::max<int64_t>(call.highest_rank(), 2);
  const auto matrices = [&](size_t i) {
    const Shape own = call.rank(i) > 1 ? call.shape(i) : infer::with({1, 1}, i == 0 ? 1 : 0, call.shape(i)[0]);
    return reshape(call.inputs[i], call.mapped[i] ? call.with_batch(infer::padded(own, rank)) : own);
  };
  return call.fitted(call.run({matrices(0), matrices(1)})[0]);
}

Outputs batch::linear_layer(const BatchedCall& call) {
  if (shares_parameters(call)) return call.run(call.inputs);
  const Shape x = call.shape(0);
  const Tensor rows = reshape(call.batched(0), {call.size, numel(infer::without(x, -1)), x.back()});
  const Tensor& weight = call.inputs[1];
  // With the weights on the left, their gradients come out in row-major order.
  const Tensor y =
      call.mapped[1] ? transpose(wide_matmul(weight, transpose(rows))) : wide_matmul(rows, transpose(weight));
  return narrowed(call, call.inputs[2].defined() ? y + call.aligned(2, 2) : y);
}

Outputs batch::convolution(const BatchedCall& call) {
  const Tensor x = call.batched(0, call.rank(1));
  if (shares_parameters(call)) return as_further_images(call, x);
  return as_further_channels(call, x, {{"groups", call.attrs.integer("groups") * call.size}});
}

Outputs batch::attending(const BatchedCall& call) {
  const int64_t rank = call.highest_rank();
  return call.run({call.batched(0, rank), call.aligned(1, rank), call.aligned(2, rank), call.aligned(3, rank)});
}

Outputs batch::row_norm(const BatchedCall& call) {
  if (shares_parameters(call)) return call.run(call.inputs);
  std::vector<Tensor> alone(call.inputs.size());
  alone[0] = wide(call, call.batched(0));
  Tensor y = call.run(alone)[0];
  if (call.inputs[1].defined()) y = y * call.aligned(1, call.rank(0));
  if (call.inputs.size() > 2 && call.inputs[2].defined()) y = y + call.aligned(2, call.rank(0));
  return narrowed(call, y);
}

Outputs batch::channel_norm(const BatchedCall& call) {
  if (shares_parameters(call) && !call.attrs.flag("training")) return as_further_images(call, call.inputs[0]);
  return as_further_channels(call, call.batched(0), {});
}

Outputs batch::paired_loss(const BatchedCall& call) {
  const Shape shape = call.with_batch(broadcast_shapes(call.shape(0), call.shape(1)));
  const auto whole = [&](size_t i) { return broadcast_to(call.batched(i, call.highest_rank()), shape); };
  return reduced(call, unreduced(call, whole(0), whole(1)));
}

Outputs batch::class_loss(const BatchedCall& call) {
  const auto rows = [&](size_t i) { return call.rank(0) == 1 ? call.batched(i) : merged(call.batched(i), 0); };
  const Tensor losses = unreduced(call, rows(0), rows(1));
  const std::optional<int64_t> ignored = call.attrs.optional_integer("ignore_index");
  if (!losses.defined() || !ignored || call.attrs.word("reduction") != "mean") return reduced(call, losses);
  const Tensor counts = cast(row_for_each(call, call.batched(1)), DType::int64) != *ignored;
  return narrowed(call, sum(row_for_each(call, losses), 1) / sum(counts, 1));
}

}  // namespace subgrad::detail
