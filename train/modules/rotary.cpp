#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/modules/rotary.hpp>
#include <subgrad/train/settings.hpp>

#include <cmath>

namespace subgrad {

using namespace detail;

Rotary::Rotary(const Tensor& positions, int64_t width, const RotaryOptions& options)
    : width_(width), pair_axis_(options.interleaved ? -1 : -2) {
  const SettingsOf check("Rotary");
  if (width < 2 || width % 2 != 0) check.refuse("the width must be even and at least 2, not ", width);
  if (!(options.base > 0) || std::isinf(options.base))
    check.refuse("base must be finite and above 0, not ", options.base);
  if (positions.rank() != 1 && positions.rank() != 2)
    fail<ShapeError>("Rotary: the positions must be [length] or [batch, length], not of shape ", positions.shape());
  const int64_t pairs = width / 2;
  Tensor frequencies = options.frequencies;
  if (!frequencies.defined()) {
    const DefaultDevice device(positions.device());
    frequencies = pow(options.base, arange(pairs, promote(positions.dtype(), DType::float32)) / -pairs);
  }
  if (frequencies.shape() != Shape{pairs})
    fail<ShapeError>("Rotary: a width of ", width, " needs frequencies of shape [", pairs, "], not ",
                     frequencies.shape());
  Tensor angles = unsqueeze(positions, -1) *
                  cast(to(frequencies, positions.device()), promote(frequencies.dtype(), DType::float32));
  if (positions.rank() == 2) angles = unsqueeze(angles, 1);
  const Tensor cosines = cos(angles);
  const Tensor sines = sin(angles);
  cosines_ = stack({cosines, cosines}, pair_axis_);
  sines_ = stack({-sines, sines}, pair_axis_);
}

Tensor Rotary::operator()(const Tensor& x) const {
  const bool is_batched = cosines_.rank() == 5;
  const int64_t length = cosines_.size(-3);
  if ((is_batched ? x.rank() != 4 : x.rank() < 2) || x.size(-2) != length || x.size(-1) < width_) {
    fail<ShapeError>("Rotary: the input must be [", is_batched ? "batch, heads" : "...", ", ", length, ", ", width_,
                     " or more], not of shape ", x.shape());
  }
  if (!is_floating(x.dtype())) fail<DTypeError>("Rotary: the input must be floating, not ", x.dtype());
  if (x.size(-1) > width_) return concat({(*this)(slice(x, -1, 0, width_)), slice(x, -1, width_)}, -1);
  Shape split = x.shape();
  split.back() = cosines_.size(-2);
  split.push_back(cosines_.size(-1));
  const Tensor pairs = reshape(x, split);
  return cast(reshape(pairs * cosines_ + flip(pairs, pair_axis_) * sines_, x.shape()), x.dtype());
}

}  // namespace subgrad
