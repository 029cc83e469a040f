#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>

namespace subgrad::detail {
namespace {

/// Small enough that no sum or product of two settings overflows.
constexpr int64_t largest_setting = (int64_t{1} << 31) - 1;

int64_t setting_at(const PerAxis& setting, const char* name, size_t axis, size_t axes, int64_t least) {
  const Ints& list = setting.list();
  if (list.size() != 1 && list.size() != axes) {
    fail<ValueError>("the ", name, " must be one number", axes == 2 ? " or two" : "", ", not ", list);
  }
  const int64_t value = list[list.size() == 1 ? 0 : axis];
  if (value < least || value > largest_setting) {
    fail<ValueError>("the ", name, " must be from ", least, " to ", largest_setting, ", not ", value);
  }
  return value;
}

kernels::WindowAxis checked_window_axis(const Shape& shape, size_t axis, size_t axes, const WindowSettings& settings) {
  const size_t place = shape.size() - axes + axis;
  kernels::WindowAxis result{.size = shape[place],
                             .taps = setting_at(settings.kernel, "kernel size", axis, axes, 1),
                             .stride = setting_at(settings.stride, "stride", axis, axes, 1),
                             .padding = setting_at(settings.padding, "padding", axis, axes, 0),
                             .dilation = setting_at(settings.dilation, "dilation", axis, axes, 1)};
  const int64_t span = (result.taps - 1) * result.dilation + 1;
  if (result.size < span - 2 * result.padding) {
    fail<ShapeError>("a window that spans ", span, " does not fit axis ", place, " of shape ", shape, " with padding ",
                     result.padding);
  }
  result.positions = (result.size - span + 2 * result.padding) / result.stride + 1;
  // A window that never moves may as well take the kernels' fastest path.
  if (result.positions == 1) result.stride = 1;
  return result;
}

}  // namespace

DType floating_result(InputList inputs) {
  DType dtype = inputs.begin()->get().dtype();
  for (const Tensor& input : inputs) {
    if (!input.defined()) continue;
    require_floating(input, "every input");
    dtype = promote(dtype, input.dtype());
  }
  return dtype;
}

void require_vector(const Tensor& vector, int64_t size, const char* name) {
  if (vector.defined() && vector.shape() != Shape{size}) {
    fail<ShapeError>("the ", name, " must have shape [", size, "], not ", vector.shape());
  }
}

kernels::Window checked_window(const Shape& shape, size_t axes, const WindowSettings& settings) {
  return {axes == 2 ? checked_window_axis(shape, 0, axes, settings) : kernels::WindowAxis{},
          checked_window_axis(shape, axes - 1, axes, settings)};
}

}  // namespace subgrad::detail
