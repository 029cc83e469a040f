#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>

namespace subgrad::detail {
namespace {

/// Small enough that no sum or product of two settings overflows.
constexpr int64_t largest_setting = (int64_t{1} << 31) - 1;

}  // namespace

int64_t setting_at(const PerAxis& setting, const char* name, size_t axis, size_t axes, int64_t least) {
  const Ints& list = setting.list();
  if (list.size() != 1 && list.size() != axes) {
    fail<ValueError>("the ", name, " must be one number",
                     axes == 2   ? " or two"
                     : axes == 3 ? " or three"
                                 : "",
                     ", not ", list);
  }
  const int64_t value = list[list.size() == 1 ? 0 : axis];
  if (value < least || value > largest_setting) {
    fail<ValueError>("the ", name, " must be from ", least, " to ", largest_setting, ", not ", value);
  }
  return value;
}

kernels::WindowAxis window_settings_at(const Shape& shape, size_t axis, size_t axes, const WindowSettings& settings) {
  return {.size = shape[shape.size() - axes + axis],
          .taps = setting_at(settings.kernel, "kernel size", axis, axes, 1),
          .stride = setting_at(settings.stride, "stride", axis, axes, 1),
          .padding = setting_at(settings.padding, "padding", axis, axes, 0),
          .dilation = setting_at(settings.dilation, "dilation", axis, axes, 1)};
}

kernels::WindowAxis checked_window_axis(const Shape& shape, size_t axis, size_t axes, const WindowSettings& settings) {
  const size_t place = shape.size() - axes + axis;
  kernels::WindowAxis result = window_settings_at(shape, axis, axes, settings);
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

Ints for_axes(const char* name, const char* what, const PerAxis& setting, size_t axes) {
  const Ints& list = setting.list();
  if (list.size() == 1) return Ints::filled(axes, list[0]);
  const ErrorName named(name);
  if (list.size() != axes) fail<ValueError>("the ", what, " must be one number, or one for each axis, not ", list);
  return list;
}

int64_t inferred_setting(const PartialCall& call, const char* name, int64_t back) {
  const Ints list = call.attrs.has(name) ? call.attrs.integers(name) : Ints();
  return list.empty() ? any_size : list[std::max<int64_t>(std::ssize(list) - back, 0)];
}

int64_t inferred_positions(const PartialCall& call, int64_t back, std::optional<int64_t> taps) {
  if (!call.pending.empty()) return any_size;
  const auto setting = [&](const char* name, int64_t fallback) {
    return call.attrs.has(name) && call.length_of(name) > 0 ? inferred_setting(call, name, back) : fallback;
  };
  const int64_t kernel = taps.value_or(setting("kernel", any_size));
  const int64_t stride = setting("stride", taps ? any_size : kernel);
  const int64_t room = infer::plus(call.size(0, -back), infer::times(2, setting("padding", any_size)));
  const int64_t reach = kernel < 1 ? any_size : infer::times(kernel - 1, setting("dilation", 1));
  return reach < 0 || room <= reach || stride < 1 ? any_size : (room - reach - 1) / stride + 1;
}

}  // namespace subgrad::detail
