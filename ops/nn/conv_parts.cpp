#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/nn/conv_parts.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>

namespace subgrad::detail {

void check_conv_ranks(size_t axes, const Shape& x, const Shape& weight, int64_t groups) {
  if (x.size() != axes + 1 && x.size() != axes + 2) {
    fail<ShapeError>("the input must have rank ", axes + 2, ", or ", axes + 1, " without a batch, not shape ", x);
  }
  if (weight.size() != axes + 2) fail<ShapeError>("the weight must have rank ", axes + 2, ", not shape ", weight);
  if (groups < 1) fail<ValueError>("groups must be at least 1, not ", groups);
}

void check_conv_channels(size_t axes, const Shape& x, const Shape& weight, int64_t groups) {
  if (weight[0] % groups != 0) fail<ShapeError>(weight[0], " filters do not divide into ", groups, " groups");
  const int64_t channels = x[x.size() - axes - 1];
  if (channels % groups != 0 || channels / groups != weight[1]) {
    fail<ShapeError>("an input of shape ", x, " has ", channels, " channels, but a weight of shape ", weight, " takes ",
                     weight[1], " in each of ", groups, groups == 1 ? " group" : " groups");
  }
}

PaddedCall with_plain_padding(const char* name, size_t axes, const Tensor& x, const Tensor& weight,
                              ConvOptions options) {
  const ErrorName named(name);
  const Shape& filters = layout_of(weight).shape();
  check_conv_ranks(axes, layout_of(x).shape(), filters, options.groups);
  const Ints kernel(std::span<const int64_t>(filters).last(axes));
  Ints before;
  Ints after;
  for (size_t axis = 0; axis < axes; ++axis) {
    int64_t total = 2 * setting_at(options.padding, "padding", axis, axes, 0);
    if (options.same_padding) {
      if (total != 0) fail<ValueError>("same_padding takes the place of the padding ", options.padding.list());
      if (setting_at(options.stride, "stride", axis, axes, 1) != 1)
        fail<ValueError>("same_padding needs a stride of 1, not ", options.stride.list());
      total = (setting_at(kernel, "kernel size", axis, axes, 1) - 1) *
              setting_at(options.dilation, "dilation", axis, axes, 1);
    }
    before.push_back(total / 2);
    after.push_back(total - total / 2);
  }
  const PadMode mode = std::exchange(options.padding_mode, PadMode::zeros);
  const bool pads_itself = mode == PadMode::zeros && before == after;
  options.same_padding = false;
  options.padding = pads_itself ? before : Ints{0};
  return {pads_itself ? x : pad_with(x, before, after, mode), options};
}

}  // namespace subgrad::detail
