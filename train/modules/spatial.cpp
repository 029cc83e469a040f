#include <subgrad/core/base/fail.hpp>
#include <subgrad/graph/sizes.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/train/modules/part_list.hpp>
#include <subgrad/train/modules/setup.hpp>
#include <subgrad/train/modules/spatial.hpp>
#include <subgrad/train/settings.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

bool is_all(const Ints& values, int64_t value) {
  return std::all_of(values.begin(), values.end(), [&](int64_t each) { return each == value; });
}

std::string shortest(const Ints& values) {
  return !values.empty() && is_all(values, values[0]) ? text(values[0]) : text(values);
}

/// A setting for the summary, or nothing if it has the usual value.
std::string unusual(const char* name, const PerAxis& setting, int64_t usual) {
  return is_all(setting.list(), usual) ? "" : text(", ", name, " ", shortest(setting.list()));
}

/// [filters, channels / groups, kernel...]
Shape weight_shape(const std::string& layer, size_t axes, int64_t channels, int64_t filters, int64_t groups,
                   const PerAxis& kernel) {
  const SettingsOf check(layer.c_str());
  check.at_least("groups", groups, 1);
  if (check.at_least("channels", channels, 0) % groups != 0 || check.at_least("filters", filters, 0) % groups != 0) {
    check.refuse(groups, " groups must divide the ", channels, " channels and the ", filters, " filters");
  }
  const Ints& sizes = kernel.list();
  if (sizes.size() != 1 && sizes.size() != axes) {
    check.refuse("the kernel ", sizes, " must have one size, or one for each spatial axis");
  }
  Shape shape{filters, channels / groups};
  for (size_t axis = 0; axis < axes; ++axis) {
    shape.push_back(check.at_least("the kernel's size", sizes[axis % sizes.size()], 1));
  }
  return shape;
}

int64_t fan_of(Shape weight) {
  weight[0] = 1;
  return numel(weight);
}

std::string kernel_of(const Tensor& weight) {
  return shortest(Ints(std::span<const int64_t>(weight.shape()).subspan(2)));
}

template <class Options>
std::string slide_settings(const PerAxis& kernel, const Options& options) {
  return shortest(kernel.list()) + unusual("stride", options.stride, 0) + unusual("padding", options.padding, 0) +
         (options.ceil_mode ? ", ceil mode" : "");
}

}  // namespace

ConvLayer::ConvLayer(size_t axes, int64_t channels, int64_t filters, const PerAxis& kernel,
                     const ConvLayerOptions& options)
    : options_{options.stride, options.padding,      options.dilation,
               options.groups, options.same_padding, options.padding_mode} {
  const Shape shape = weight_shape(text("Conv", axes, "d"), axes, channels, filters, options.groups, kernel);
  weight = scaled_parameter(shape, fan_of(shape));
  if (options.bias) bias = scaled_parameter({filters}, fan_of(shape));
}

void ConvLayer::name_parts(Parts& parts) {
  parts.parameter("weight", weight);
  parts.parameter("bias", bias);
}

std::string ConvLayer::settings() const {
  return text(weight.size(1) * options_.groups, ", ", weight.size(0), ", ", kernel_of(weight),
              unusual("stride", options_.stride, 1), unusual("padding", options_.padding, 0),
              unusual("dilation", options_.dilation, 1), unusual("groups", options_.groups, 1),
              options_.same_padding ? ", same padding" : "",
              options_.padding_mode == PadMode::zeros ? "" : text(", ", name_of(options_.padding_mode)),
              bias.defined() ? "" : ", no bias");
}

ConvTransposeLayer::ConvTransposeLayer(size_t axes, int64_t channels, int64_t filters, const PerAxis& kernel,
                                       const ConvTransposeLayerOptions& options)
    : options_{options.stride, options.padding, options.output_padding, options.dilation, options.groups} {
  Shape shape = weight_shape(text("ConvTranspose", axes, "d"), axes, channels, filters, options.groups, kernel);
  shape[0] = channels;
  shape[1] = filters / options.groups;
  weight = scaled_parameter(shape, fan_of(shape));
  if (options.bias) bias = scaled_parameter({filters}, fan_of(shape));
}

void ConvTransposeLayer::name_parts(Parts& parts) {
  parts.parameter("weight", weight);
  parts.parameter("bias", bias);
}

std::string ConvTransposeLayer::settings() const {
  return text(weight.size(0), ", ", weight.size(1) * options_.groups, ", ", kernel_of(weight),
              unusual("stride", options_.stride, 1), unusual("padding", options_.padding, 0),
              unusual("output padding", options_.output_padding, 0), unusual("dilation", options_.dilation, 1),
              unusual("groups", options_.groups, 1), bias.defined() ? "" : ", no bias");
}

Tensor Conv2d::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& x) {
    const bool moves = channels_last_ && x.rank() == 4 && !is_channels_last(x);
    return conv2d(moves ? channels_last(x) : x, weight, bias, options_);
  });
}

std::string Conv2d::settings() const { return ConvLayer::settings() + (channels_last_ ? ", channels last" : ""); }

void detail::put_channels_last(Module& module) {
  const PartList list(module);
  for (const Part& part : list.parts()) {
    if (auto* const layer = dynamic_cast<Conv2d*>(part.module)) layer->channels_last_ = true;
  }
}

std::string detail::pool_settings(const PerAxis& kernel, const MaxPoolOptions& options) {
  return slide_settings(kernel, options) + unusual("dilation", options.dilation, 1);
}

std::string detail::pool_settings(const PerAxis& kernel, const AvgPoolOptions& options) {
  return slide_settings(kernel, options) + (options.count_include_pad ? "" : ", padding not counted");
}

Tensor Flatten::operator()(const Tensor& input) const {
  return hooked(input, [&](const Tensor& x) {
    if (x.rank() < 2) fail<ShapeError>("Flatten: the input needs a batch axis and another, but has shape ", x.shape());
    // -1 would be ambiguous for an empty batch.
    return reshape_to(x, {{x, 0}, numel(Shape(std::span<const int64_t>(x.shape().begin() + 1, x.shape().end())))});
  });
}

}  // namespace subgrad
