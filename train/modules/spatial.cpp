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

std::string pool_settings(const PerAxis& kernel, const PerAxis& stride, const PerAxis& padding) {
  return shortest(kernel.list()) + unusual("stride", stride, 0) + unusual("padding", padding, 0);
}

}  // namespace

ConvLayer::ConvLayer(size_t axes, int64_t channels, int64_t filters, const PerAxis& kernel,
                     const ConvLayerOptions& options)
    : options_{options.stride, options.padding, options.dilation, options.groups} {
  const SettingsOf check(axes == 1 ? "Conv1d" : "Conv2d");
  const int64_t groups = check.at_least("groups", options.groups, 1);
  if (check.at_least("channels", channels, 0) % groups != 0 || check.at_least("filters", filters, 0) % groups != 0) {
    check.refuse(groups, " groups must divide the ", channels, " channels and the ", filters, " filters");
  }
  const Ints& sizes = kernel.list();
  if (sizes.size() != 1 && sizes.size() != axes) {
    check.refuse("the kernel ", sizes, " must have one size, or one for each spatial axis");
  }

  Shape shape{1, channels / groups};
  for (size_t axis = 0; axis < axes; ++axis) {
    shape.push_back(check.at_least("the kernel's size", sizes[axis % sizes.size()], 1));
  }
  const int64_t fan = numel(shape);
  shape[0] = filters;
  weight = scaled_parameter(shape, fan);
  if (options.bias) bias = scaled_parameter({filters}, fan);
}

void ConvLayer::name_parts(Parts& parts) {
  parts.parameter("weight", weight);
  parts.parameter("bias", bias);
}

std::string ConvLayer::settings() const {
  const Ints kernel(std::span<const int64_t>(weight.shape().begin() + 2, weight.shape().end()));
  return text(weight.size(1) * options_.groups, ", ", weight.size(0), ", ", shortest(kernel),
              unusual("stride", options_.stride, 1), unusual("padding", options_.padding, 0),
              unusual("dilation", options_.dilation, 1), unusual("groups", options_.groups, 1),
              bias.defined() ? "" : ", no bias");
}

Tensor Conv2d::operator()(const Tensor& x) const {
  const bool moves = channels_last_ && x.rank() == 4 && !is_channels_last(x);
  return conv2d(moves ? channels_last(x) : x, weight, bias, options_);
}

std::string Conv2d::settings() const { return ConvLayer::settings() + (channels_last_ ? ", channels last" : ""); }

void detail::put_channels_last(Module& module) {
  const PartList list(module);
  for (const Part& part : list.parts()) {
    if (auto* const layer = dynamic_cast<Conv2d*>(part.module)) layer->channels_last_ = true;
  }
}

std::string MaxPool2d::settings() const { return pool_settings(kernel_, options_.stride, options_.padding); }

std::string AvgPool2d::settings() const { return pool_settings(kernel_, options_.stride, options_.padding); }

Tensor Flatten::operator()(const Tensor& x) const {
  if (x.rank() < 2) fail<ShapeError>("Flatten: the input needs a batch axis and another, but has shape ", x.shape());
  // -1 would be ambiguous for an empty batch.
  return reshape_to(x, {{x, 0}, numel(Shape(std::span<const int64_t>(x.shape().begin() + 1, x.shape().end())))});
}

}  // namespace subgrad
