// The sum of y * conv(x, weight) is linear in each of the three. So the convolution and its two adjoints each give one
// of them from the other two, and the derivatives of any of these ops are the other two.

#include <subgrad/core/capture.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/linalg/matmul.hpp>
#include <subgrad/ops/nn/conv_parts.hpp>
#include <subgrad/ops/nn/im2col.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;

namespace {

struct Geometry {
  kernels::Convolution conv;
  Shape x;
  Shape weight;
  Shape y;
  size_t filter_axis;

  /// `x` or `y` in the layout of this call.
  Tensor images(const Tensor& given, DType dtype) const { return dense_images(given, dtype, conv.channels_last); }

  // The operands as stacks of matrices, for the composed forms.
  Tensor columns_of(const Tensor& input) const {
    return reshape(im2col(input, conv.window), {conv.images, conv.groups, -1, conv.window.positions()});
  }
  Tensor filters_of(const Tensor& weights) const { return reshape(weights, {conv.groups, conv.filters, -1}); }
  Tensor results_of(const Tensor& output) const {
    return reshape(output, {conv.images, conv.groups, conv.filters, -1});
  }

  bool is_empty() const { return numel(x) == 0 || numel(weight) == 0; }
  /// The shape in which a bias broadcasts to `x` or `y`.
  Shape bias(const Shape& images) const {
    Shape shape = Shape::filled(images.size() - filter_axis, 1);
    shape[0] = images[filter_axis];
    return shape;
  }
  Tensor bias_gradient(const Backward& b) const {
    Spec broadcast = b.spec();
    broadcast.shape = bias(b.grad().shape());
    return reshape(fit_to(b.grad(), broadcast), b.spec().shape);
  }
};

Geometry checked_geometry(size_t axes, const Shape& x, const Shape& weight, const ConvOptions& options) {
  const int64_t groups = options.groups;
  check_conv_ranks(axes, x, weight, groups);
  check_conv_channels(axes, x, weight, groups);
  const size_t filter_axis = x.size() - axes - 1;
  const Ints kernel(std::span<const int64_t>(weight).last(axes));
  const kernels::Window window = checked_window(x, axes, {kernel, options.stride, options.padding, options.dilation});
  Shape y = x;
  y[filter_axis] = weight[0];
  if (axes == 2) y[filter_axis + 1] = window.rows.positions;
  y.back() = window.cols.positions;
  return {{filter_axis == 1 ? x[0] : 1, groups, weight[1], weight[0] / groups, window}, x, weight, y, filter_axis};
}

/// False, with nothing done, if a device declines these arrays. Its library of convolutions does not take every shape.
bool try_launch(const kernels::Kernel& kernel, const Tensor& result, std::initializer_list<kernels::Array> inputs) {
  const kernels::Array output(result);
  const kernels::Call call{kernel, {&output, 1}, inputs};
  if (output.buffer != nullptr && !output.buffer->backend->supports(call)) return false;
  kernels::launch(call);
  return true;
}

Tensor run_convolve(const Geometry& geometry, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const DType dtype = floating_result({x, weight, bias});
  if (geometry.is_empty()) {
    return bias.defined() ? copy_of(broadcast_to(reshape(bias, geometry.bias(geometry.y)), geometry.y), dtype)
                          : filled(geometry.y, 0, dtype);
  }
  const DType compute = compute_dtype(dtype);
  const Tensor biases = bias.defined() ? dense(bias, compute) : Tensor();
  if (supports(geometry.conv)) {
    Tensor y = uninitialized_images(geometry.y, dtype, geometry.conv.channels_last);
    if (try_launch(geometry.conv, y, {geometry.images(x, dtype), dense(weight, dtype), biases})) return y;
  }
  const Tensor y =
      reshape(matmul(geometry.filters_of(dense(weight, compute)), geometry.columns_of(dense(x, compute))), geometry.y);
  return geometry.images(bias.defined() ? y + reshape(biases, geometry.bias(geometry.y)) : y, dtype);
}

Tensor run_transposed(const Geometry& geometry, const Tensor& y, const Tensor& weight) {
  const DType dtype = promote(y.dtype(), weight.dtype());
  if (geometry.is_empty()) return filled(geometry.x, 0, dtype);
  const kernels::ConvolutionInputGradient kernel{geometry.conv};
  if (supports(kernel)) {
    Tensor x = uninitialized_images(geometry.x, dtype, kernel.channels_last);
    if (try_launch(kernel, x, {geometry.images(y, dtype), dense(weight, dtype)})) return x;
  }
  const DType compute = compute_dtype(dtype);
  const Tensor columns =
      matmul(transpose(geometry.filters_of(dense(weight, compute))), geometry.results_of(dense(y, compute)));
  return geometry.images(reshape(col2im(columns, kernel.window), geometry.x), dtype);
}

Tensor run_correlate(const Geometry& geometry, const Tensor& x, const Tensor& y) {
  const DType dtype = promote(x.dtype(), y.dtype());
  if (geometry.is_empty()) return filled(geometry.weight, 0, dtype);
  const kernels::ConvolutionWeightGradient kernel{geometry.conv};
  if (supports(kernel)) {
    Tensor weight = uninitialized(geometry.weight, dtype);
    if (try_launch(kernel, weight, {geometry.images(x, dtype), geometry.images(y, dtype)})) return weight;
  }
  const Tensor input = dense(x, compute_dtype(dtype));
  Spec filters(input);
  filters.shape = {kernel.groups, kernel.filters, kernel.channels * kernel.window.taps()};
  const Tensor total =
      summed_product(geometry.results_of(dense(y, input.dtype())), transpose(geometry.columns_of(input)), filters);
  return dense(reshape(total, geometry.weight), dtype);
}

Tensor transposed(const Geometry& geometry, const Tensor& y, const Tensor& weight, const Tensor& bias = {});
Tensor correlate(const Geometry& geometry, const Tensor& x, const Tensor& y);

Tensor record_convolve(Op& op, const Geometry& geometry, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  op.keep_factors();
  return op.record(run_convolve(geometry, x, weight, bias), [geometry](const Backward& b) {
    if (b.index() == 0) return cast(transposed(geometry, b.grad(), b.input(1)), b.spec().dtype);
    if (b.index() == 1) return cast(correlate(geometry, b.input(0), b.grad()), b.spec().dtype);
    return geometry.bias_gradient(b);
  });
}

Tensor convolve(const Geometry& geometry, const Tensor& x, const Tensor& weight) {
  Op op("convolve", {x, weight});
  return record_convolve(op, geometry, x, weight, {});
}

Tensor transposed(const Geometry& geometry, const Tensor& y, const Tensor& weight, const Tensor& bias) {
  Op op("convolve_transposed", {y, weight, bias});
  op.keep_factors();
  Tensor x = run_transposed(geometry, y, weight);
  if (bias.defined()) {
    const Tensor biases = reshape(bias, geometry.bias(geometry.x));
    map_into(x, {kernels::Elementwise::add, compute_dtype(x.dtype())}, {x, biases});
  }
  return op.record(std::move(x), [geometry](const Backward& b) {
    if (b.index() == 2) return geometry.bias_gradient(b);
    return cast(b.index() == 0 ? convolve(geometry, b.grad(), b.input(1)) : correlate(geometry, b.grad(), b.input(0)),
                b.spec().dtype);
  });
}

Tensor correlate(const Geometry& geometry, const Tensor& x, const Tensor& y) {
  Op op("correlate", {x, y});
  op.keep_factors();
  return op.record(run_correlate(geometry, x, y), [geometry](const Backward& b) {
    return cast(b.index() == 0 ? transposed(geometry, b.input(1), b.grad()) : convolve(geometry, b.input(0), b.grad()),
                b.spec().dtype);
  });
}

/// Vectors along the channels must be well filled. Under an observer, the further op would be seen.
bool gains_from_channels_last(const Tensor& x, const Tensor& weight) {
  return x.rank() == 4 && weight.rank() == 4 && !is_channels_last(x) && is_floating(x.dtype()) &&
         weight.size(0) >= 16 && x.device().is_cpu() && Observer::innermost == nullptr && op_depth == 0;
}

Tensor conv(const char* name, size_t axes, const Tensor& x, const Tensor& weight, const Tensor& bias,
            const ConvOptions& options) {
  if (autocast_narrows({x, weight, bias}))
    return conv(name, axes, narrowed_for_autocast(x), narrowed_for_autocast(weight), narrowed_for_autocast(bias),
                options);
  if (!has_plain_padding(options)) {
    const PaddedCall plain = with_plain_padding(name, axes, x, weight, options);
    return conv(name, axes, plain.x, weight, bias, plain.options);
  }
  if (Capture* const capture = Capture::active();
      capture != nullptr && capture->may_change_layout && axes == 2 && gains_from_channels_last(x, weight)) {
    capture->has_changed_layout = true;
    return conv(name, axes, channels_last(x), weight, bias, options);
  }
  Op op(name, {x, weight, bias},
        {{"stride", options.stride.list()},
         {"padding", options.padding.list()},
         {"dilation", options.dilation.list()},
         {"groups", options.groups}});
  Geometry geometry = checked_geometry(axes, x.shape(), weight.shape(), options);
  geometry.conv.channels_last = is_channels_last(x);
  require_vector(bias, weight.size(0), "bias");
  return record_convolve(op, geometry, x, weight, bias);
}

template <int64_t Axes>
MaybeShape conv_shape(const PartialCall& call) {
  Shape shape = infer::with(call.x(), -Axes - 1, call.size(1, 0));
  for (int64_t back = 1; back <= Axes; ++back)
    shape = infer::with(shape, -back, inferred_positions(call, back, call.size(1, -back)));
  return shape;
}

using Conv = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const ConvOptions&);

template <Conv F, int64_t Axes>
OpRow conv_row(const char* name, const char* summary, std::initializer_list<Sample> samples) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x"}, {"weight"}, {"bias", Domain::real, InputSpec::Count::optional}},
          .attrs = {attr("stride", Ints{1}), attr("padding", Ints{0}), attr("dilation", Ints{1}), attr("groups", 1)},
          .dtypes = DTypes::floats,
          .run = [](Inputs x, const Attrs& a) -> Outputs {
            return {F(x[0], x[1], x[2],
                      {a.integers("stride"), a.integers("padding"), a.integers("dilation"), a.integer("groups")})};
          },
          .samples = samples,
          .result = {conv_shape<Axes>},
          .batch = batch::convolution};
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return conv("conv1d", 1, x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return conv("conv2d", 2, x, weight, bias, options);
}

Tensor detail::convolve_transposed(const Shape& shape, const Tensor& y, const Tensor& weight, const Tensor& bias,
                                   const ConvOptions& options) {
  Geometry geometry = checked_geometry(weight.shape().size() - 2, shape, weight.shape(), options);
  geometry.conv.channels_last = is_channels_last(y);
  return transposed(geometry, y, weight, bias);
}

std::vector<OpRow> detail::conv_rows() {
  return {
      conv_row<conv1d, 1>("conv1d", "Slides filters along the last axis of [batch, channels, length].",
                          {{{{2, 2, 5}, {3, 2, 2}, Shape{3}}},
                           {{{4, 7}, {2, 2, 3}}, {{"stride", 2}, {"padding", 2}, {"dilation", 2}, {"groups", 2}}}}),
      conv_row<conv2d, 2>("conv2d", "Slides filters over the last two axes of [batch, channels, height, width].",
                          {{{{2, 2, 3, 3}, {2, 2, 2, 2}, Shape{2}}},
                           {{{1, 2, 4, 4}, {4, 1, 3, 2}},
                            {{"stride", Ints{2, 1}}, {"padding", 1}, {"dilation", Ints{1, 2}}, {"groups", 2}}}}),
      conv_row<conv3d, 3>(
          "conv3d", "Slides filters over the last three axes of [batch, channels, depth, height, width].",
          {{{{2, 1, 3, 2, 2}, {2, 1, 2, 1, 2}, Shape{2}}},
           {{{2, 4, 2, 2}, {2, 1, 2, 2, 1}},
            {{"stride", Ints{2, 1, 1}}, {"padding", Ints{1, 0, 1}}, {"dilation", Ints{2, 1, 1}}, {"groups", 2}}}}),
  };
}

}  // namespace subgrad
