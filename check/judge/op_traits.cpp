#include <subgrad/check/judge/op_traits.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

/// Each name in `list` has a space on both sides.
constexpr std::string_view exact_ops =
    " neg abs sign floor ceil round relu clamp nan_to_num minimum maximum where"
    " equal not_equal less less_equal greater greater_equal logical_and logical_or logical_not isnan isinf isfinite"
    " bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift"
    " hardtanh relu6 hardshrink threshold"
    " any all reduce_min reduce_max argmin argmax cummin cummax max_pool2d sort topk searchsorted one_hot"
    " reshape permute transpose squeeze unsqueeze broadcast_to slice flip detach shape contiguous channels_last clone"
    " diagonal diag_embed diag"
    " cast concat stack split tile pad tril triu take take_along_axis"
    " segment_min segment_max segment_cummin segment_cummax cumargmin cumargmax masked_min masked_max nanmin nanmax"
    " median nanmedian take_at scatter slice_scatter nonzero masked_select compress unique"
    " flatten roll repeat_interleave meshgrid"
    " max_pool adaptive_max_pool pad_with pixel_shuffle pixel_unshuffle"
    " zeros ones full zeros_like ones_like full_like arange eye ";
constexpr std::string_view pointwise_ops =
    " add sub mul div floor_divide remainder fmod pow leaky_relu gelu"
    " atan2 hypot elu celu softshrink glu ";

std::string_view ops_with(Trait trait) {
  switch (trait) {
    case Trait::compares:
      return " minimum maximum reduce_min reduce_max argmin argmax cummin cummax max_pool2d sort topk searchsorted relu"
             " segment_min segment_max segment_cummin segment_cummax cumargmin cumargmax masked_min masked_max nanmin"
             " nanmax median nanmedian quantile nanquantile scatter_reduce nonzero unique"
             " leaky_relu clamp sign norm attention logical_and logical_or logical_not any all cast"
             " max_pool adaptive_max_pool"
             " hardtanh relu6 hardsigmoid hardswish softshrink hardshrink threshold prelu elu celu selu ";
    case Trait::composite:
      return " gelu silu softmax log_softmax var stddev norm attention layer_norm rms_norm batch_norm cross_entropy"
             " binary_cross_entropy_with_logits prod cumprod linear_scan conv1d conv2d floor_divide remainder"
             " leaky_relu conv3d conv_transpose1d conv_transpose2d conv_transpose3d interpolate grid_sample group_norm"
             " quantile nanquantile prelu mish softsign hardswish glu softmin lerp atan2 hypot lgamma digamma polygamma"
             " instance_norm huber_loss smooth_l1_loss cosine_similarity cosine_embedding_loss nll_loss kl_div ctc_loss"
             " weighted_cross_entropy binary_cross_entropy weighted_binary_cross_entropy_with_logits ";
    case Trait::has_identity:
      return " sum prod any all cumsum cumprod matmul wide_matmul linear concat ";
    case Trait::log_domain:
      return " logaddexp logsumexp logcumsumexp softmax softmin log_softmax cross_entropy "
             "binary_cross_entropy_with_logits ";
    case Trait::multiplies:
      return " prod cumprod linear_scan ";
    case Trait::divides:
      return " floor_divide remainder fmod ";
    case Trait::absolute_value:
      return " sigmoid silu gelu softplus logaddexp logsumexp logcumsumexp log_softmax cross_entropy"
             " binary_cross_entropy_with_logits weighted_cross_entropy weighted_binary_cross_entropy_with_logits"
             " erfc mish log_sigmoid tanhshrink hardsigmoid hardswish glu lgamma digamma"
             " binary_cross_entropy ctc_loss cosine_similarity cosine_embedding_loss ";
    case Trait::absolute_slope:
      return " tanh expm1 softmax softmin softsign elu celu selu ";
    case Trait::kinked:
      break;
  }
  return " relu leaky_relu abs clamp norm stddev l1_loss cosine_embedding_loss"
         " hypot hardtanh relu6 hardsigmoid hardswish softshrink hardshrink threshold prelu elu selu ";
}

double size_along(const Tensor& x, int64_t axis) { return x.rank() > 0 ? static_cast<double>(x.size(axis)) : 1; }

double size_of(const StepCall& call, size_t input) {
  return input < call.inputs.size() ? magnitude(call.inputs[input]) : 0;
}

double weight_of(const StepCall& call) { return std::max(1.0, size_of(call, call.step.op == "batch_norm" ? 3 : 1)); }

double largest_score(const StepCall& call) {
  return size_of(call, 0) * size_of(call, 1) * std::sqrt(size_along(call.inputs[0], -1)) + size_of(call, 3);
}

/// The weights of an interpolation come from a coordinate, which is rounded at the size of its axis.
double coordinate_size(const StepCall& call) {
  if (!is_among(call.step.op, " interpolate grid_sample ") || call.inputs[0].rank() == 0) return 0;
  if (with_defaults(call.row(), call.step.attrs).word("mode").starts_with("nearest")) return 0;
  return 4 + static_cast<double>(std::ranges::max(call.inputs[0].shape()));
}

/// What a norm layer multiplies by, or the like for `stddev`, in a shape that broadcasts to its input.
Tensor inverse_deviation(const StepCall& call) {
  const std::string& op = call.step.op;
  const Attrs attrs = with_defaults(call.row(), call.step.attrs);
  const Tensor x = cast(call.inputs[0], DType::float64);
  if (op == "stddev") return rsqrt(var(x, attrs.axes(), {.keepdims = true}));
  if (is_among(op, " group_norm instance_norm ") && x.numel() > 0) {
    const Tensor rows = reshape(x, {x.size(0) * attrs.optional_integer("groups").value_or(x.size(1)), -1});
    return reshape(broadcast_to(rsqrt(var(rows, 1, {.keepdims = true}) + attrs.real("eps")), rows.shape()), x.shape());
  }
  Ints axes{op == "batch_norm" ? 0 : -1};
  for (int64_t axis = 2; axis < x.rank() && op == "batch_norm"; ++axis) axes.push_back(axis);
  Tensor spread = op == "rms_norm" ? mean(x * x, axes, {.keepdims = true}) : var(x, axes, {.keepdims = true});
  if (op == "batch_norm" && !attrs.flag("training"))
    spread = reshape(cast(call.inputs[2], DType::float64), spread.shape());
  return rsqrt(spread + attrs.real("eps"));
}

/// The size of the elements in their deviations, and so that of the rounding of their mean.
double offset_of(const StepCall& call) { return magnitude(call.inputs[0] * inverse_deviation(call)); }

}  // namespace

Rounding rounding_of(const OpRow& row) {
  if (is_among(row.name, exact_ops)) return Rounding::none;
  // Their zeros are differences of larger terms.
  if (is_among(row.name, " lgamma digamma ")) return Rounding::blended;
  const bool is_function = row.inputs.size() == 1 && row.attrs.empty() && !row.by_host;
  return is_function || is_among(row.name, pointwise_ops) ? Rounding::pointwise : Rounding::blended;
}

bool has_trait(std::string_view op, Trait trait) { return is_among(op, ops_with(trait)); }

double terms_of(const StepCall& call, const Tensor& result) {
  const std::string& op = call.step.op;
  if (rounding_of(call.row()) != Rounding::blended) return 1;
  const auto count = [](const Tensor& x) { return x.defined() ? static_cast<double>(x.numel()) : 0; };
  if (call.inputs.empty()) return count(result);
  const Tensor& x = call.inputs[0];
  const Attrs attrs = with_defaults(call.row(), call.step.attrs);
  if (op.starts_with("scatter_")) return 1 + size_along(call.inputs[1], attrs.integer("axis"));
  if (op == "index_add" || op.starts_with("segment_")) return 1 + count(call.inputs[1]);
  if (op.ends_with("quantile")) return 2;
  if (op == "index_put") return 1 + count(call.inputs.back());
  if (op == "cosine_similarity") return std::max(count(x), count(call.inputs[1])) / std::max(count(result), 1.0);
  if (attrs.has("axis")) return size_along(result, attrs.integer("axis"));
  if (is_among(op, " matmul wide_matmul linear layer_norm rms_norm ")) return size_along(x, -1);
  if (op == "attention") return size_along(x, -1) + size_along(call.inputs[1], -2);
  if (op.starts_with("conv_transpose")) return 1 + count(call.inputs[1]) / std::max(size_along(call.inputs[1], 1), 1.0);
  if (op.starts_with("conv")) return 1 + count(call.inputs[1]) / std::max(size_along(call.inputs[1], 0), 1.0);
  if (op == "batch_norm") return count(x) / std::max(size_along(x, 1), 1.0);
  if (is_among(op, " group_norm instance_norm ")) return count(x) / std::max(size_along(x, 0), 1.0);
  if (is_among(op, " interpolate grid_sample ")) return 16 * std::max(1.0, count(x) / std::max(count(result), 1.0));
  if (op == "avg_pool") return static_cast<double>(numel(attrs.integers("kernel")));
  if (op == "avg_pool2d") return static_cast<double>(numel(attrs.integers("kernel")) * attrs.integers("kernel")[0]);
  double most = 0;
  for (const Tensor& input : call.inputs) most = std::max(most, count(input));
  // The root of a norm is a power of 1 / p, whose rounding grows by the logarithm of the result.
  const double root = op == "norm" ? 8 * magnitude(log(result)) : 0;
  return most / std::max(count(result), 1.0) + root;
}

bool adds_exactly(const StepCall& call, const Tensor& result) {
  if (!is_among(call.step.op, " sum cumsum matmul wide_matmul linear ")) return false;
  double largest = terms_of(call, result) + 1;
  for (const Tensor& x : call.inputs) {
    if (!x.defined()) continue;
    if (!all(floor(x) == x).item<bool>()) return false;
    largest *= std::max(1.0, magnitude(x));
  }
  return largest <= 2 / epsilon_of(compute_dtype(result.dtype()));
}

double hidden_result_terms(const StepCall& call) {
  const std::string& op = call.step.op;
  const Attrs attrs = with_defaults(call.row(), call.step.attrs);
  if (op == "linspace") return std::max(std::abs(attrs.real("start")), std::abs(attrs.real("stop")));
  if (coordinate_size(call) > 0) return coordinate_size(call) * size_of(call, 0);
  if (op == "attention") return largest_score(call) * size_of(call, 2);
  if (is_among(op, " layer_norm batch_norm group_norm instance_norm ")) return offset_of(call) * weight_of(call);
  if (!has_trait(op, Trait::absolute_value)) return 0;
  const bool adds_losses = attrs.has("reduction") && attrs.word("reduction") == "sum";
  const double term =
      op.starts_with("binary_cross") ? std::max(1.0, size_of(call, 0)) * std::max(1.0, size_of(call, 1)) : 1;
  return term *
         (adds_losses ? std::sqrt(static_cast<double>(std::max(call.inputs[0].numel(), call.inputs[1].numel()))) : 1);
}

double hidden_gradient_terms(const StepCall& call) {
  const std::string& op = call.step.op;
  if (op == "attention") {
    const double terms = std::max(1.0, size_of(call, 2)) * std::sqrt(size_along(call.inputs[2], -1));
    return std::max({1.0, size_of(call, 0), size_of(call, 1)}) * terms * (1 + largest_score(call));
  }
  if (coordinate_size(call) > 0)
    return coordinate_size(call) * (op == "interpolate" ? 1 : std::max(1.0, size_of(call, 0)));
  if (op == "stddev") return offset_of(call);
  if (op == "var")
    return 2 * size_of(call, 0) / std::max(1.0, terms_of(call, sum(call.inputs[0], call.step.attrs.axes())));
  if (op == "gelu") return 16;
  // One half scales the slope of the sigmoid of the other.
  if (op == "glu") return std::max(1.0, size_of(call, 0));
  // The slopes of the straight pieces cancel in the gradient of an operand that is broadcast.
  if (is_among(op, " huber_loss smooth_l1_loss ") && call.inputs[0].shape() != call.inputs[1].shape()) {
    const Attrs attrs = with_defaults(call.row(), call.step.attrs);
    const double slope = op == "huber_loss" ? std::min(attrs.real("delta"), size_of(call, 0) + size_of(call, 1)) : 1;
    const int64_t losses = std::max({call.inputs[0].numel(), call.inputs[1].numel(), int64_t{1}});
    return slope / (attrs.word("reduction") == "mean" ? static_cast<double>(losses) : 1);
  }
  // The rule has three terms of that size.
  if (op.ends_with("_norm")) return 3 * gain_of(call) * weight_of(call) * (1 + offset_of(call));
  // The usual rule is exp(x - result), which has the rounding of the result in its exponent.
  const double size = std::max({1.0, size_of(call, 0), size_of(call, 1)});
  const double exponent = size * std::exp(std::min(epsilon_of(floating_dtype(call.inputs[0].dtype())) * size, 100.0));
  if (op == "logaddexp" || op == "logsumexp") return exponent;
  // That of the scan subtracts the parts of either sign, each a harmonic sum.
  if (op == "logcumsumexp") return exponent * (1 + std::log(1 + terms_of(call, call.inputs[0])));
  return has_trait(op, Trait::absolute_value) || has_trait(op, Trait::absolute_slope) ? 1 : 0;
}

double gain_of(const StepCall& call) {
  return call.step.op.ends_with("_norm") ? std::max(1.0, magnitude(inverse_deviation(call))) : 1;
}

}  // namespace subgrad::detail
