#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/nn/group_norm.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;

namespace {

/// Without `groups`, each channel is one.
Tensor normalize_groups(const Tensor& x, std::optional<int64_t> groups, const Tensor& weight, const Tensor& bias,
                        double eps) {
  const DType dtype = floating_result({x, weight, bias});
  if (x.rank() < 2) fail<ShapeError>("the input must be [batch, channels, ...], not of shape ", x.shape());
  const int64_t channels = x.size(1);
  if (groups && *groups < 1) fail<ValueError>("groups must be at least 1, not ", *groups);
  if (groups && channels % *groups != 0)
    fail<ShapeError>("the ", channels, " channels of shape ", x.shape(), " do not divide into ", *groups, " groups");
  const bool is_affine = weight.defined() || bias.defined();
  const int64_t rows = x.numel() == 0 ? 1 : x.size(0) * groups.value_or(channels);
  const DType compute = compute_dtype(dtype);
  Tensor y = reshape(is_affine ? cast(x, compute) : x, {rows, x.numel() / rows});
  y = reshape(layer_norm(y, {}, {}, {eps}), x.shape());
  if (is_channels_last(x)) y = channels_last(y);
  // With these statistics `batch_norm` only scales and shifts, in one pass forward and one backward.
  if (is_affine) y = batch_norm(y, zeros({channels}, compute), ones({channels}, compute), weight, bias, {.eps = 0});
  return y.dtype() == dtype ? y : cast(y, dtype);
}

}  // namespace

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                  const NormalizationOptions& options) {
  if (autocast_widens({x, weight, bias})) return group_norm(as_float32(x), groups, weight, bias, options);
  ComposedOp op("group_norm", {x, weight, bias}, {{"groups", groups}, {"eps", options.eps}});
  return op.result(normalize_groups(x, groups, weight, bias, options.eps));
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const NormalizationOptions& options) {
  if (autocast_widens({x, weight, bias})) return instance_norm(as_float32(x), weight, bias, options);
  ComposedOp op("instance_norm", {x, weight, bias}, {{"eps", options.eps}});
  return op.result(normalize_groups(x, std::nullopt, weight, bias, options.eps));
}

std::vector<OpRow> detail::group_norm_rows() {
  const std::vector<InputSpec> inputs{
      {"x"}, {"weight", Domain::real, InputSpec::Count::optional}, {"bias", Domain::real, InputSpec::Count::optional}};
  return {
      {.name = "group_norm",
       .summary = "Normalizes each group of channels in each example, then scales and shifts each channel.",
       .inputs = inputs,
       .attrs = {required_attr("groups", Kind::integer), attr("eps", 1e-5)},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         return {group_norm(x[0], a.integer("groups"), x[1], x[2], {a.real("eps")})};
       },
       .samples = {{{{2, 4, 3}, Shape{4}, Shape{4}}, {{"groups", 2}}}, {{{1, 3, 2, 2}}, {{"groups", 1}, {"eps", 0.1}}}},
       .result = {infer::first_shape}},
      {.name = "instance_norm",
       .summary = "Normalizes each channel of each example, then scales and shifts it.",
       .inputs = inputs,
       .attrs = {attr("eps", 1e-5)},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs { return {instance_norm(x[0], x[1], x[2], {a.real("eps")})}; },
       .samples = {{{{2, 2, 5}, Shape{2}, Shape{2}}}, {{{1, 3, 2, 2}}, {{"eps", 0.1}}}},
       .result = {infer::first_shape}},
  };
}

}  // namespace subgrad
