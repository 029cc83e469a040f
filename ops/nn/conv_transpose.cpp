#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/index/resample.hpp>
#include <subgrad/ops/nn/conv_parts.hpp>
#include <subgrad/ops/nn/conv_transpose.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;
using kernels::WindowAxis;

namespace {

/// The window of the convolution that is undone along one axis: its `size` is that of the result.
WindowAxis checked_spread(size_t axis, size_t axes, const Shape& x, const Shape& weight,
                          const ConvTransposeOptions& options) {
  const size_t place = x.size() - axes + axis;
  WindowAxis window{.positions = x[place],
                    .taps = setting_at(weight[2 + axis], "kernel size", axis, axes, 1),
                    .stride = setting_at(options.stride, "stride", axis, axes, 1),
                    .padding = setting_at(options.padding, "padding", axis, axes, 0),
                    .dilation = setting_at(options.dilation, "dilation", axis, axes, 1)};
  const int64_t extra = setting_at(options.output_padding, "output padding", axis, axes, 0);
  if (extra >= std::max(window.stride, window.dilation)) {
    fail<ValueError>("the output padding ", extra, " must be less than the stride ", window.stride, " or the dilation ",
                     window.dilation);
  }
  if (x[place] == 0) fail<ShapeError>("axis ", place, " of shape ", x, " is empty");
  const int64_t whole =
      infer::plus(infer::times(x[place] - 1, window.stride), (window.taps - 1) * window.dilation + extra + 1);
  if (whole < 0) fail<ShapeError>("a stride of ", window.stride, " overflows axis ", place, " of shape ", x);
  window.size = whole - 2 * window.padding;
  if (window.size < 1)
    fail<ShapeError>("the padding ", window.padding, " leaves nothing of the ", whole, " elements along axis ", place);
  return window;
}

/// Over one or two axes.
Tensor spread_planes(std::span<const WindowAxis> windows, Tensor x, const Tensor& weight, const Tensor& bias,
                     int64_t groups) {
  Shape shape = x.shape();
  const size_t first = shape.size() - windows.size();
  shape[first - 1] = numel({weight.size(1), groups});
  Ints stride;
  Ints padding;
  Ints dilation;
  const Ints none = Ints::filled(shape.size(), 0);
  Ints missing = none;
  for (size_t axis = first; const WindowAxis& window : windows) {
    stride.push_back(window.stride);
    padding.push_back(window.padding);
    dilation.push_back(window.dilation);
    // An output padding of a whole stride makes room for positions that the input lacks.
    missing[axis] =
        (window.size + window.padding - 1 - window.element(window.positions - 1, window.taps - 1)) / window.stride;
    shape[axis++] = window.size;
  }
  if (missing != none) x = pad(x, none, missing);
  return convolve_transposed(shape, x, weight, bias, {stride, padding, dilation, groups});
}

/// Each plane of the input is spread to one plane for each tap along the depth, and those are added where they land.
Tensor spread_volumes(std::span<const WindowAxis> windows, const Tensor& x, const Tensor& weight, const Tensor& bias,
                      int64_t groups) {
  const WindowAxis depth = windows[0];
  const int64_t batch = x.rank() == 5 ? x.size(0) : 1;
  const Tensor planes = reshape(transpose(x, -4, -3), {batch * depth.positions, x.size(-4), x.size(-2), x.size(-1)});
  const Tensor filters = reshape(weight, {weight.size(0), weight.size(1) * depth.taps, weight.size(3), weight.size(4)});
  Tensor y = spread_planes(windows.subspan(1), planes, filters, {}, groups);
  const int64_t channels = y.size(1) / depth.taps;
  y = permute(reshape(y, {batch, depth.positions, channels, depth.taps, y.size(2), y.size(3)}), {0, 2, 1, 3, 4, 5});
  y = reshape(y, {batch, channels, depth.positions * depth.taps, y.size(4), y.size(5)});
  const auto landing_at = [depth](int64_t place, AddTap add) {
    for (int64_t tap = 0; tap < depth.taps; ++tap) {
      const int64_t distance = place - depth.element(0, tap);
      if (distance >= 0 && distance % depth.stride == 0 && distance / depth.stride < depth.positions)
        add(distance / depth.stride * depth.taps + tap, 1);
    }
  };
  y = resample("conv_transpose3d", y, {{2, depth.size, landing_at}});
  if (bias.defined()) y = y + reshape(bias, {channels, 1, 1, 1});
  return x.rank() == 5 ? y : squeeze(y, 0);
}

Tensor conv_transpose(const char* name, size_t axes, const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvTransposeOptions& options) {
  if (autocast_narrows({x, weight, bias})) {
    return conv_transpose(name, axes, narrowed_for_autocast(x), narrowed_for_autocast(weight),
                          narrowed_for_autocast(bias), options);
  }
  ComposedOp op(name, {x, weight, bias},
                {{"stride", options.stride.list()},
                 {"padding", options.padding.list()},
                 {"output_padding", options.output_padding.list()},
                 {"dilation", options.dilation.list()},
                 {"groups", options.groups}});
  const int64_t groups = options.groups;
  check_conv_ranks(axes, x.shape(), weight.shape(), groups);
  const int64_t channels = x.shape()[x.shape().size() - axes - 1];
  if (channels != weight.size(0)) {
    fail<ShapeError>("an input of shape ", x.shape(), " has ", channels, " channels, but a weight of shape ",
                     weight.shape(), " takes ", weight.size(0));
  }
  if (channels % groups != 0) fail<ShapeError>(channels, " channels do not divide into ", groups, " groups");
  require_vector(bias, numel({weight.size(1), groups}), "bias");
  const DType dtype = floating_result({x, weight, bias});
  std::vector<WindowAxis> windows(axes);
  for (size_t axis = 0; axis < axes; ++axis)
    windows[axis] = checked_spread(axis, axes, x.shape(), weight.shape(), options);
  // The kernel's result is added to, which in a half type would round it twice.
  const bool adds = bias.defined() || axes == 3;
  const Tensor input = adds && x.dtype() != compute_dtype(dtype) ? cast(x, compute_dtype(dtype)) : x;
  return op.result(cast((axes == 3 ? spread_volumes(windows, input, weight, bias, groups)
                                   : spread_planes(windows, input, weight, bias, groups)),
                        dtype));
}

template <int64_t Axes>
MaybeShape spread_shape(const PartialCall& call) {
  Shape shape = infer::with(call.x(), -Axes - 1, infer::times(call.size(1, 1), call.size_in("groups")));
  for (int64_t back = 1; back <= Axes; ++back) {
    const auto setting = [&](const char* name) { return inferred_setting(call, name, back); };
    const int64_t reach = infer::times(call.size(1, -back) - 1, setting("dilation"));
    const int64_t last = infer::plus(infer::times(call.size(0, -back) - 1, setting("stride")),
                                     infer::plus(reach, setting("output_padding")));
    const int64_t cut = infer::times(2, setting("padding"));
    shape = infer::with(shape, -back, cut < 0 || last < cut ? any_size : infer::plus(last - cut, 1));
  }
  return shape;
}

using Spread = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const ConvTransposeOptions&);

template <Spread F, int64_t Axes>
OpRow spread_row(const char* name, const char* summary, std::initializer_list<Sample> samples) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}, {"weight"}, {"bias", Domain::real, InputSpec::Count::optional}},
          .attrs = {attr("stride", Ints{1}), attr("padding", Ints{0}), attr("output_padding", Ints{0}),
                    attr("dilation", Ints{1}), attr("groups", 1)},
          .dtypes = DTypes::floats,
          .run = [](Inputs x, const Attrs& a) -> Outputs {
            return {F(x[0], x[1], x[2],
                      {a.integers("stride"), a.integers("padding"), a.integers("output_padding"),
                       a.integers("dilation"), a.integer("groups")})};
          },
          .samples = samples,
          .result = {spread_shape<Axes>},
          .batch = batch::convolution};
}

}  // namespace

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose1d", 1, x, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose2d", 2, x, weight, bias, options);
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose3d", 3, x, weight, bias, options);
}

std::vector<OpRow> detail::conv_transpose_rows() {
  return {
      spread_row<conv_transpose1d, 1>(
          "conv_transpose1d", "Each element of [batch, channels, length] adds a scaled filter to the result.",
          {{{{2, 2, 3}, {2, 3, 2}, Shape{3}}, {{"stride", 2}}},
           {{{4, 3}, {4, 1, 3}}, {{"padding", 1}, {"output_padding", 1}, {"dilation", 2}, {"groups", 2}}}}),
      spread_row<conv_transpose2d, 2>(
          "conv_transpose2d", "Each element of [batch, channels, height, width] adds a scaled filter to the result.",
          {{{{2, 2, 2, 2}, {2, 2, 2, 2}, Shape{2}}, {{"stride", 2}}},
           {{{1, 2, 2, 3}, {2, 2, 3, 2}},
            {{"stride", Ints{2, 1}},
             {"padding", 1},
             {"output_padding", Ints{1, 0}},
             {"dilation", Ints{1, 2}},
             {"groups", 2}}}}),
      spread_row<conv_transpose3d, 3>(
          "conv_transpose3d",
          "Each element of [batch, channels, depth, height, width] adds a scaled filter to the result.",
          {{{{2, 1, 2, 2, 1}, {1, 2, 2, 1, 2}, Shape{2}}},
           {{{2, 2, 1, 2}, {2, 1, 3, 2, 1}},
            {{"stride", 2}, {"padding", Ints{1, 0, 0}}, {"output_padding", 1}, {"groups", 2}}}}),
  };
}

}  // namespace subgrad
