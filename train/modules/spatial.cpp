#include <subgrad/core/base/fail.hpp>
#include <subgrad/graph/sizes.hpp>
#include <subgrad/ops/views.hpp>
#include <subgrad/train/modules/setup.hpp>
#include <subgrad/train/modules/spatial.hpp>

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
  const char* layer = axes == 1 ? "Conv1d" : "Conv2d";
  const int64_t groups = at_least(1, options.groups, layer, "groups");
  if (at_least(0, channels, layer, "channels") % groups != 0 || at_least(0, filters, layer, "filters") % groups != 0) {
    fail<ValueError>(layer, ": ", groups, " groups must divide the ", channels, " channels and the ", filters,
                     " filters");
  }
  const Ints& sizes = kernel.list();
  if (sizes.size() != 1 && sizes.size() != axes) {
    fail<ValueError>(layer, ": the kernel ", sizes, " must have one size, or one for each spatial axis");
  }

  Shape shape{1, channels / groups};
  for (size_t axis = 0; axis < axes; ++axis) {
    shape.push_back(at_least(1, sizes[axis % sizes.size()], layer, "the kernel's size"));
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

std::string MaxPool2d::settings() const { return pool_settings(kernel_, options_.stride, options_.padding); }

std::string AvgPool2d::settings() const { return pool_settings(kernel_, options_.stride, options_.padding); }

Tensor Flatten::operator()(const Tensor& x) const {
  if (x.rank() < 2) fail<ShapeError>("Flatten: the input needs a batch axis and another, but has shape ", x.shape());
  // -1 would be ambiguous for an empty batch.
  return detail::reshape_to(x,
                            {{x, 0}, numel(Shape(std::span<const int64_t>(x.shape().begin() + 1, x.shape().end())))});
}

}  // namespace subgrad
