#include <subgrad/autograd/autocast.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/nn/loss_parts.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/language/linear_cross_entropy.hpp>
#include <subgrad/train/settings.hpp>
#include <subgrad/transforms/checkpoint.hpp>

namespace subgrad {

using namespace detail;

namespace {

using Tensors = std::vector<Tensor>;

/// From x, the labels counted from a block's first class, and that block's weight and bias. For each example it gives
/// the logsumexp of the block's logits, and their sum under the smoothed target.
Tensors block_terms(const Tensors& in, double smoothing, int64_t classes) {
  const Tensor logits = widened(linear(in[0], in[2], in.size() > 3 ? in[3] : Tensor()));
  const Tensor is_here = logical_and(in[1] >= 0, in[1] < logits.size(-1));
  const Tensor picked = squeeze(take_along_axis(logits, unsqueeze(where(is_here, in[1], 0), -1), -1), -1);
  Tensor aimed = where(is_here, picked, 0);
  if (smoothing > 0) aimed = aimed * (1 - smoothing) + sum(logits, -1) * (smoothing / static_cast<double>(classes));
  return {logsumexp(logits, -1), aimed};
}

}  // namespace

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& labels,
                            const LinearCrossEntropyOptions& options) {
  const SettingsOf check("linear_cross_entropy");
  const double smoothing = check.probability("label_smoothing", options.label_smoothing);
  const int64_t usual = std::max<int64_t>((1 << 22) / std::max<int64_t>(labels.numel(), 1), 1024);
  const int64_t block = check.at_least("block", options.block.value_or(usual), 1);
  const ErrorName name("linear_cross_entropy");
  if (weight.rank() != 2 || weight.size(0) == 0 || x.rank() == 0 || x.size(-1) != weight.size(1) ||
      labels.shape() != infer::without(x.shape(), -1)) {
    fail<ShapeError>("x, the weight and the labels must be [..., width], [classes, width] and [...], not ", x.shape(),
                     ", ", weight.shape(), " and ", labels.shape());
  }
  const int64_t classes = weight.size(0);
  require_vector(options.bias, classes, "bias");
  const DefaultDevice device(x.device());
  const Tensor outline = broadcast_to(zeros({}), {labels.numel(), classes});
  const Labels checked = checked_labels(outline, reshape(labels, {labels.numel()}), options.ignore_index);
  const Tensor targets = reshape(checked.classes, labels.shape());
  const Tensor counts = checked.counts.defined() ? reshape(checked.counts, labels.shape()) : Tensor();
  // What an ignored example holds need not be finite.
  const Tensor inputs = counts.defined() ? where(unsqueeze(counts, -1), x, 0) : x;

  Tensors totals;
  Tensors aimed;
  for (int64_t first = 0, stop = 0; first < classes; first = stop) {
    stop = first + std::min(block, classes - first);
    Tensors parts{inputs, targets - first, slice(weight, 0, first, stop)};
    if (options.bias.defined()) parts.push_back(slice(options.bias, 0, first, stop));
    const Tensors terms = checkpoint([=](const Tensors& in) { return block_terms(in, smoothing, classes); }, parts);
    totals.push_back(terms[0]);
    aimed.push_back(terms[1]);
  }
  Tensor losses = logsumexp(stack(totals), 0) - sum(stack(aimed), 0);
  if (!counts.defined()) return reduced_losses(losses, options.reduction);
  if (options.reduction == Reduction::mean) return masked_mean(losses, counts);
  return reduced_losses(where(counts, losses, 0), options.reduction);
}

}  // namespace subgrad
