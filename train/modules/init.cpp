#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/placeholder.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/modules/init.hpp>
#include <subgrad/train/settings.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

/// One call of an initialiser.
class Filling : public SettingsOf {
 public:
  Filling(const char* name, const Tensor& x) : SettingsOf(name), name_(name), x_(x), device_(x.device()) {
    if (!is_floating(x.dtype())) fail<DTypeError>(name, ": the tensor must be floating, not ", x.dtype());
  }

  void uniform(double low, double high) const {
    if (!std::isfinite(high - low) || low > high)
      refuse("the bounds must be finite and in order, not ", low, " and ", high);
    if (!is_placeholder(x_)) assign(x_, rand(x_.shape(), compute_dtype(x_.dtype())) * (high - low) + low);
  }
  void normal(double mean, double stddev) const {
    not_negative("stddev", stddev);
    if (!is_placeholder(x_)) assign(x_, randn(x_.shape(), compute_dtype(x_.dtype())) * stddev + mean);
  }

  /// The fan-in for axis 1, and the fan-out for axis 0.
  int64_t fan(int64_t axis) const {
    if (x_.rank() < 2) fail<ShapeError>(name_, ": the weight needs 2 axes or more, but has shape ", x_.shape());
    return x_.numel() == 0 ? 1 : x_.numel() / x_.size(1 - axis);
  }
  double deviation(const GainOptions& options) const {
    not_negative("gain", options.gain);
    return options.gain * std::sqrt(2 / static_cast<double>(fan(0) + fan(1)));
  }
  double deviation(const KaimingOptions& options) const {
    not_negative("gain", options.gain);
    return options.gain / std::sqrt(static_cast<double>(fan(options.fan_out ? 0 : 1)));
  }
  void uniform_with(double stddev) const { uniform(-std::numbers::sqrt3 * stddev, std::numbers::sqrt3 * stddev); }

 private:
  const char* name_;
  const Tensor& x_;
  DefaultDevice device_;
  NoGrad no_grad_;
};

/// Standard normal values between `low` and `high`, which is not nearer to 0. They come from inverting the tail, whose
/// logarithm is nearly a parabola, so that Newton's method finds the digits that erfinv loses far out.
Tensor truncated_draws(const Shape& shape, double low, double high) {
  const double near = std::erfc(low / std::numbers::sqrt2);
  const double far = std::erfc(high / std::numbers::sqrt2);
  const Tensor tail = near - rand(shape, DType::float64) * (near - far);
  Tensor z = erfinv(1 - clamp(tail, 1e-15, 2 - 1e-15));
  for (int step = 0; step < 6 && low > 3; ++step) {
    const Tensor reached = erfc(z);
    z = z + (log(reached) - log(tail)) * reached / exp(-square(z)) / (2 * std::numbers::inv_sqrtpi);
    z = clamp(z, low / std::numbers::sqrt2, 26);
  }
  return z * std::numbers::sqrt2;
}

}  // namespace

void init_uniform(const Tensor& x, double low, double high) { Filling("init_uniform", x).uniform(low, high); }

void init_normal(const Tensor& x, const NormalInitOptions& options) {
  Filling("init_normal", x).normal(options.mean, options.stddev);
}

void init_truncated_normal(const Tensor& x, const TruncatedNormalInitOptions& options) {
  const Filling filling("init_truncated_normal", x);
  if (!(options.stddev > 0)) filling.refuse("stddev must be above 0, not ", options.stddev);
  const double low = (options.low - options.mean) / options.stddev;
  const double high = (options.high - options.mean) / options.stddev;
  if (!(low <= high)) filling.refuse("the bounds must be in order, not ", options.low, " and ", options.high);
  if (low > 30 || high < -30)
    filling.refuse("the mean ", options.mean, " is more than 30 deviations outside the bounds");
  if (is_placeholder(x)) return;
  // Not every device has float64.
  const DefaultDevice host{Device()};
  const Tensor z = -low > high ? -truncated_draws(x.shape(), -high, -low) : truncated_draws(x.shape(), low, high);
  assign(x, cast(clamp(z * options.stddev + options.mean, options.low, options.high), x.dtype()));
}

void init_xavier_uniform(const Tensor& weight, const GainOptions& options) {
  const Filling filling("init_xavier_uniform", weight);
  filling.uniform_with(filling.deviation(options));
}

void init_xavier_normal(const Tensor& weight, const GainOptions& options) {
  const Filling filling("init_xavier_normal", weight);
  filling.normal(0, filling.deviation(options));
}

void init_kaiming_uniform(const Tensor& weight, const KaimingOptions& options) {
  const Filling filling("init_kaiming_uniform", weight);
  filling.uniform_with(filling.deviation(options));
}

void init_kaiming_normal(const Tensor& weight, const KaimingOptions& options) {
  const Filling filling("init_kaiming_normal", weight);
  filling.normal(0, filling.deviation(options));
}

void init_orthogonal(const Tensor& weight, const GainOptions& options) {
  const Filling filling("init_orthogonal", weight);
  const int64_t columns = filling.fan(1);
  const int64_t rows = weight.size(0);
  if (weight.numel() == 0 || is_placeholder(weight)) return;
  const auto [q, r] = qr(randn({std::max(rows, columns), std::min(rows, columns)}, compute_dtype(weight.dtype())));
  // With the diagonal of r made positive, every orthogonal matrix is as likely as any other.
  const Tensor tall = where(diagonal(r) < 0, -q, q) * options.gain;
  assign(weight, reshape(rows < columns ? transpose(tall) : tall, weight.shape()));
}

}  // namespace subgrad
