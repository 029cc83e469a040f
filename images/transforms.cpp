// The sizes and the places of crops are rounded as torchvision rounds them.

#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/images/resize_bytes.hpp>
#include <subgrad/images/transforms.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/settings.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

struct Extent {
  int64_t height;
  int64_t width;
};

Extent extent_of(const Tensor& image) {
  if (image.rank() < 3 || image.size(-2) == 0 || image.size(-1) == 0)
    fail<ShapeError>("an image must be [..., channels, height, width] and have pixels, not ", image.shape());
  return {image.size(-2), image.size(-1)};
}

Extent checked_size(const PerAxis& size) {
  const Ints& sides = size.list();
  if (sides.empty() || sides.size() > 2 || std::ranges::min(sides) < 1 || std::ranges::max(sides) > INT32_MAX)
    fail<ValueError>("the size must be one or two numbers from 1 to ", INT32_MAX, ", not ", sides);
  return {sides[0], sides.back()};
}

Tensor cropped(const Tensor& image, int64_t top, int64_t left, Extent size) {
  return slice(slice(image, -2, top, top + size.height), -1, left, left + size.width);
}

Tensor padded(const Tensor& image, Extent more) {
  if (more.height == 0 && more.width == 0) return image;
  Ints before = Ints::filled(image.rank() - 2, 0);
  Ints after = before;
  before.append(Ints{more.height / 2, more.width / 2});
  after.append(Ints{(more.height + 1) / 2, (more.width + 1) / 2});
  return pad(image, before, after);
}

std::vector<double> uniform_draws(int64_t count) {
  const DefaultDevice host{Device()};
  return rand({count}, DType::float64).to_vector<double>();
}

/// Two uniform draws choose the place.
Tensor cropped_anywhere(const Tensor& image, Extent size, const double* draws) {
  const auto start = [](int64_t room, double draw) {
    return static_cast<int64_t>(draw * static_cast<double>(room + 1));
  };
  return cropped(image, start(image.size(-2) - size.height, draws[0]), start(image.size(-1) - size.width, draws[1]),
                 size);
}

int64_t rounded(double x) { return std::llrint(x); }

}  // namespace

Tensor resize(const Tensor& image, const PerAxis& size, Interpolation mode) {
  const ErrorName name("resize");
  extent_of(image);
  const auto [height, width] = checked_size(size);
  const bool is_smooth = mode == Interpolation::linear || mode == Interpolation::cubic;
  const auto resized = [&](const Tensor& x, const Ints& axes, const Ints& sides) {
    Tensor y = interpolate(x, {.size = sides, .mode = mode, .antialias = is_smooth, .axes = axes});
    if (x.dtype() != DType::uint8 || y.dtype() == DType::uint8) return y;
    return cast(clamp(y + 0.5, 0, 255), DType::uint8);
  };
  if (image.dtype() != DType::uint8 || !is_smooth) return resized(image, {-2, -1}, {height, width});
  if (image.device().is_cpu() && image.rank() == 3 && image.size(0) >= 1 && image.size(0) <= 4)
    return resize_bytes(image, height, width, mode == Interpolation::cubic);
  return resized(resized(image, {-1}, {width}), {-2}, {height});
}

Tensor resize_shorter(const Tensor& image, int64_t length, Interpolation mode) {
  const ErrorName name("resize_shorter");
  const auto [height, width] = extent_of(image);
  checked_size(length);
  const int64_t longer = length * std::max(height, width) / std::min(height, width);
  return resize(image, height <= width ? Ints{length, longer} : Ints{longer, length}, mode);
}

Tensor center_crop(const Tensor& image, const PerAxis& size) {
  const ErrorName name("center_crop");
  const Extent own = extent_of(image);
  const Extent wanted = checked_size(size);
  const Tensor x =
      padded(image, {std::max<int64_t>(wanted.height - own.height, 0), std::max<int64_t>(wanted.width - own.width, 0)});
  const auto start = [](int64_t room) { return rounded(static_cast<double>(room) / 2); };
  return cropped(x, start(x.size(-2) - wanted.height), start(x.size(-1) - wanted.width), wanted);
}

Tensor random_crop(const Tensor& image, const PerAxis& size, const RandomCropOptions& options) {
  const ErrorName name("random_crop");
  extent_of(image);
  const Extent wanted = checked_size(size);
  if (options.padding < 0 || options.padding > INT32_MAX)
    fail<ValueError>("the padding must be from 0 to ", INT32_MAX, ", not ", options.padding);
  const Tensor x = padded(image, {2 * options.padding, 2 * options.padding});
  if (x.size(-2) < wanted.height || x.size(-1) < wanted.width)
    fail<ShapeError>("an image of shape ", x.shape(), " is too small for a crop of ", size.list());
  return cropped_anywhere(x, wanted, uniform_draws(2).data());
}

Tensor random_resized_crop(const Tensor& image, const PerAxis& size, const RandomResizedCropOptions& options) {
  const ErrorName name("random_resized_crop");
  const auto [height, width] = extent_of(image);
  const auto [least, most, stretch, mode] = options;
  if (!(least > 0 && least <= most && most <= 1))
    fail<ValueError>("the areas must be in order, above 0 and at most 1, not ", least, " and ", most);
  if (!(stretch >= 1 && stretch <= 1000)) fail<ValueError>("max_aspect_ratio must be from 1 to 1000, not ", stretch);
  constexpr int64_t tries = 10;
  const std::vector<double> draws = uniform_draws(2 + 2 * tries);
  for (int64_t i = 1; i <= tries; ++i) {
    const double area = static_cast<double>(height * width) * std::lerp(least, most, draws[2 * i]);
    const double ratio = std::pow(stretch, 2 * draws[2 * i + 1] - 1);
    const Extent crop{rounded(std::sqrt(area / ratio)), rounded(std::sqrt(area * ratio))};
    if (crop.height > 0 && crop.height <= height && crop.width > 0 && crop.width <= width)
      return resize(cropped_anywhere(image, crop, draws.data()), size, mode);
  }
  // None fits a very long image, so it gives its middle.
  const int64_t longest = rounded(static_cast<double>(std::min(height, width)) * stretch);
  return resize(center_crop(image, {std::min(height, longest), std::min(width, longest)}), size, mode);
}

Tensor random_flip(const Tensor& image, const RandomFlipOptions& options) {
  SettingsOf("random_flip").probability("p", options.p);
  const ErrorName name("random_flip");
  extent_of(image);
  return uniform_draws(1)[0] < options.p ? flip(image, options.vertical ? -2 : -1) : image;
}

Tensor normalize_image(const Tensor& image, const std::vector<double>& mean, const std::vector<double>& stddev) {
  const ErrorName name("normalize_image");
  extent_of(image);
  const bool is_bytes = image.dtype() == DType::uint8;
  if (!is_bytes && !is_floating(image.dtype()))
    fail<DTypeError>("the image must be uint8 or floating, not ", image.dtype());
  if (std::ranges::count(stddev, 0.0) > 0) fail<ValueError>("a stddev is 0");
  const DType dtype = is_bytes ? DType::float32 : image.dtype();
  const auto by_channel = [&](std::vector<double> numbers) {
    if (numbers.size() != 1 && std::ssize(numbers) != image.size(-3))
      fail<ShapeError>("an image of shape ", image.shape(), " needs 1 or ", image.size(-3),
                       " means and deviations, not ", numbers.size());
    for (double& number : numbers) number *= is_bytes ? 255 : 1;
    const DefaultDevice host{Device()};
    return to(cast(tensor(numbers, {std::ssize(numbers), 1, 1}), compute_dtype(dtype)), image.device());
  };
  return cast((contiguous(image) - by_channel(mean)) / by_channel(stddev), dtype);
}

}  // namespace subgrad
