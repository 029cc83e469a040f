#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/graph/sizes.hpp>
#include <subgrad/ops/elementwise/power.hpp>
#include <subgrad/ops/nn/device_rows.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/train/modules/norms.hpp>
#include <subgrad/train/modules/setup.hpp>
#include <subgrad/train/settings.hpp>
#include <subgrad/transforms/checkpoint.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

const Shape& checked_sizes(const Shape& sizes, const char* layer) {
  if (sizes.empty()) fail<ValueError>(layer, ": it needs at least one axis to normalise over");
  for (const int64_t size : sizes) SettingsOf(layer).at_least("each size", size, 0);
  return sizes;
}

/// `x` with its last axes, which must have `sizes`, merged into the one that the ops act on.
Tensor merged(const Tensor& x, const Shape& sizes, const char* layer) {
  if (!x.defined()) return x;
  const Shape& shape = x.shape();
  if (shape.size() < sizes.size() || !std::equal(sizes.begin(), sizes.end(), shape.end() - sizes.size())) {
    fail<ShapeError>(layer, ": the shape ", shape, " does not end in ", sizes);
  }
  if (sizes.size() == 1) return x;
  Sizes rows = leading_sizes(x, x.rank() - std::ssize(sizes));
  rows.emplace_back(numel(sizes));
  return reshape_to(x, rows);
}

Tensor shaped_like(const Tensor& y, const Tensor& x) {
  return y.rank() == x.rank() ? y : reshape_to(y, leading_sizes(x, x.rank()));
}

void require_channels(const Tensor& x, int64_t channels, const char* layer) {
  if (x.rank() < 2 || x.size(1) != channels)
    fail<ShapeError>(layer, ": the input must have shape [batch, ", channels, ", ...], not ", x.shape());
}

}  // namespace

LayerNorm::LayerNorm(const Shape& sizes, const LayerNormOptions& options)
    : sizes_(checked_sizes(sizes, "LayerNorm")), eps_(options.eps) {
  if (options.affine) weight = variable(ones(sizes));
  if (options.affine && options.bias) bias = variable(zeros(sizes));
}

Tensor LayerNorm::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& x) {
    const auto rows = [&](const Tensor& each) { return merged(each, sizes_, "LayerNorm"); };
    return shaped_like(layer_norm(rows(x), rows(weight), rows(bias), {.eps = eps_}), x);
  });
}

void LayerNorm::name_parts(Parts& parts) {
  parts.parameter("weight", weight);
  parts.parameter("bias", bias);
}

std::string LayerNorm::settings() const { return sizes_text(sizes_) + (bias.defined() ? "" : ", no bias"); }

RMSNorm::RMSNorm(const Shape& sizes, const RMSNormOptions& options)
    : sizes_(checked_sizes(sizes, "RMSNorm")), eps_(options.eps) {
  if (options.affine) weight = variable(ones(sizes));
}

Tensor RMSNorm::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& x) {
    const double eps = eps_.value_or(epsilon_of(compute_dtype(floating_dtype(x.dtype()))));
    return shaped_like(rms_norm(merged(x, sizes_, "RMSNorm"), merged(weight, sizes_, "RMSNorm"), {.eps = eps}), x);
  });
}

void RMSNorm::name_parts(Parts& parts) { parts.parameter("weight", weight); }

std::string RMSNorm::settings() const { return sizes_text(sizes_); }

BatchNorm::BatchNorm(int64_t channels, const BatchNormLayerOptions& options)
    : channels_(SettingsOf("BatchNorm").at_least("channels", channels, 0)),
      eps_(options.eps),
      momentum_(options.momentum) {
  if (momentum_) SettingsOf("BatchNorm").probability("momentum", *momentum_);
  if (options.affine) {
    weight = variable(ones({channels}));
    bias = variable(zeros({channels}));
  }
  if (options.track_running_stats) {
    running_mean = zeros({channels});
    running_var = ones({channels});
    num_batches_tracked = zeros({}, DType::int64);
  }
}

Tensor BatchNorm::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& x) {
    require_channels(x, channels_, "BatchNorm");
    const bool tracks = running_mean.defined();
    if (tracks && !training()) return batch_norm(x, running_mean, running_var, weight, bias, {.eps = eps_});

    const int64_t count = x.numel() / std::max<int64_t>(channels_, 1);
    if (count == 1) {
      fail<ShapeError>("BatchNorm: a variance needs more than one value in a channel, but the input has shape ",
                       x.shape(), "; use a larger batch, or eval mode");
    }
    if (!tracks || is_recomputing()) return batch_norm(x, {}, {}, weight, bias, {.eps = eps_, .training = true});
    if (momentum_) {
      const RunningStatistics running{running_mean, running_var, num_batches_tracked, *momentum_};
      if (running.fit(x)) return normalize_and_track(x, weight, bias, eps_, running);
    }
    const NormalizedBatch batch = normalize_batch(x, weight, bias, eps_);
    track(batch.mean, batch.var, count);
    return batch.y;
  });
}

void BatchNorm::track(const Tensor& mean, const Tensor& var, int64_t count) const {
  const NoGrad no_grad;
  assign(num_batches_tracked, num_batches_tracked + 1);
  if (count == 0) return;
  const double unbiased = static_cast<double>(count) / static_cast<double>(count - 1);
  const auto blend = [&](const auto& share) {
    assign(running_mean, running_mean * (1 - share) + mean * share);
    assign(running_var, running_var * (1 - share) + var * (share * unbiased));
  };
  momentum_ ? blend(*momentum_) : blend(reciprocal(cast(num_batches_tracked, mean.dtype())));
}

void BatchNorm::name_parts(Parts& parts) {
  parts.parameter("weight", weight);
  parts.parameter("bias", bias);
  parts.buffer("running_mean", running_mean);
  parts.buffer("running_var", running_var);
  parts.buffer("num_batches_tracked", num_batches_tracked);
}

std::string BatchNorm::settings() const { return text(channels_); }

GroupNorm::GroupNorm(int64_t groups, int64_t channels, const GroupNormOptions& options)
    : groups_(SettingsOf("GroupNorm").at_least("groups", groups, 1)),
      channels_(SettingsOf("GroupNorm").at_least("channels", channels, 0)),
      eps_(options.eps) {
  if (channels % groups != 0) SettingsOf("GroupNorm").refuse(groups, " groups must divide the ", channels, " channels");
  if (options.affine) {
    weight = variable(ones({channels}));
    bias = variable(zeros({channels}));
  }
}

Tensor GroupNorm::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& x) {
    require_channels(x, channels_, "GroupNorm");
    return group_norm(x, groups_, weight, bias, {.eps = eps_});
  });
}

void GroupNorm::name_parts(Parts& parts) {
  parts.parameter("weight", weight);
  parts.parameter("bias", bias);
}

std::string GroupNorm::settings() const { return text(groups_, ", ", channels_); }

InstanceNorm::InstanceNorm(int64_t channels, const InstanceNormOptions& options)
    : channels_(SettingsOf("InstanceNorm").at_least("channels", channels, 0)),
      eps_(options.eps),
      momentum_(SettingsOf("InstanceNorm").probability("momentum", options.momentum)) {
  if (options.affine) {
    weight = variable(ones({channels}));
    bias = variable(zeros({channels}));
  }
  if (options.track_running_stats) {
    running_mean = zeros({channels});
    running_var = ones({channels});
    num_batches_tracked = zeros({}, DType::int64);
  }
}

Tensor InstanceNorm::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& x) {
    require_channels(x, channels_, "InstanceNorm");
    const bool tracks = running_mean.defined();
    if (tracks && !training()) return batch_norm(x, running_mean, running_var, weight, bias, {.eps = eps_});
    Tensor y = instance_norm(x, weight, bias, {.eps = eps_});
    if (tracks && !is_recomputing() && x.numel() > 0) track(x);
    return y;
  });
}

void InstanceNorm::track(const Tensor& x) const {
  if (x.numel() == x.size(0) * channels_) {
    fail<ShapeError>(
        "InstanceNorm: a running variance needs more than one value in a channel, but the input has shape ", x.shape());
  }
  const NoGrad no_grad;
  const Tensor rows = reshape(cast(x, compute_dtype(x.dtype())), {x.size(0), channels_, -1});
  assign(running_mean, running_mean * (1 - momentum_) + mean(rows, {0, 2}) * momentum_);
  assign(running_var, running_var * (1 - momentum_) + mean(var(rows, 2, {.correction = 1}), 0) * momentum_);
}

void InstanceNorm::name_parts(Parts& parts) {
  parts.parameter("weight", weight);
  parts.parameter("bias", bias);
  parts.buffer("running_mean", running_mean);
  parts.buffer("running_var", running_var);
  parts.buffer("num_batches_tracked", num_batches_tracked);
}

std::string InstanceNorm::settings() const { return text(channels_); }

}  // namespace subgrad
