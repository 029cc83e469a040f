#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/nn/conv_parts.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>

namespace subgrad {

using namespace detail;

// The depth goes into the batch, and the filter's taps along it into the channels, which leaves one `conv2d`.
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  if (autocast_narrows({x, weight, bias}))
    return conv3d(narrowed_for_autocast(x), narrowed_for_autocast(weight), narrowed_for_autocast(bias), options);
  if (!has_plain_padding(options)) {
    const PaddedCall plain = with_plain_padding("conv3d", 3, x, weight, options);
    return conv3d(plain.x, weight, bias, plain.options);
  }
  ComposedOp op("conv3d", {x, weight, bias},
                {{"stride", options.stride.list()},
                 {"padding", options.padding.list()},
                 {"dilation", options.dilation.list()},
                 {"groups", options.groups}});
  check_conv_ranks(3, x.shape(), weight.shape(), options.groups);
  check_conv_channels(3, x.shape(), weight.shape(), options.groups);
  const DType dtype = floating_result({x, weight, bias});
  const WindowSettings settings{Ints{weight.size(2), weight.size(3), weight.size(4)}, options.stride, options.padding,
                                options.dilation};
  const kernels::WindowAxis depth = checked_window_axis(x.shape(), 0, 3, settings);
  const kernels::WindowAxis rows = checked_window_axis(x.shape(), 1, 3, settings);
  const kernels::WindowAxis cols = checked_window_axis(x.shape(), 2, 3, settings);

  // The gradients of the taps are added up, which in a half type would round them twice.
  Tensor volumes = x.requires_grad() ? widened(x) : x;
  volumes = transpose(x.rank() == 4 ? unsqueeze(volumes, 0) : volumes, 1, 2);
  if (depth.padding > 0) volumes = pad(volumes, {0, depth.padding, 0, 0, 0}, {0, depth.padding, 0, 0, 0});
  const int64_t batch = volumes.size(0);
  std::vector<Tensor> taps;
  for (int64_t tap = 0; tap < (x.numel() > 0 || weight.numel() > 0 ? depth.taps : 0); ++tap) {
    const int64_t first = tap * depth.dilation;
    taps.push_back(slice(volumes, 1, first, first + (depth.positions - 1) * depth.stride + 1, depth.stride));
  }
  const Tensor planes =
      reshape(taps.empty() ? volumes : stack(taps, 3),
              {numel({batch, depth.positions}), numel({volumes.size(2), depth.taps}), rows.size, cols.size});
  const Tensor filters = reshape(weight, {weight.size(0), weight.size(1) * depth.taps, rows.taps, cols.taps});
  const auto in_plane = [](const PerAxis& setting) {
    return setting.list().size() == 1 ? setting : PerAxis{setting.list()[1], setting.list()[2]};
  };
  Tensor y = conv2d(planes, filters, bias,
                    {in_plane(options.stride), in_plane(options.padding), in_plane(options.dilation), options.groups});
  y = transpose(reshape(cast(y, dtype), {batch, depth.positions, y.size(1), y.size(2), y.size(3)}), 1, 2);
  return op.result(contiguous(x.rank() == 4 ? squeeze(y, 0) : y));
}

}  // namespace subgrad
