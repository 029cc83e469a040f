#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>

namespace subgrad::detail {
namespace {

DType default_dtype(Scalar number) { return is_floating(number.dtype()) ? DType::float32 : number.dtype(); }

Tensor as_tensor(const Operand& operand, DType dtype, OutOfRange policy) {
  if (operand.tensor() != nullptr) return *operand.tensor();
  const Scalar number = operand.number();
  if (is_floating(dtype)) return parameter(number, dtype);
  if (policy == OutOfRange::wraps || number.fits(dtype)) return host_scalar(number, dtype);
  if (policy == OutOfRange::is_refused)
    fail<ValueError>("the number ", number, " does not fit the other operand's dtype, ", dtype);
  return host_scalar(number, DType::int64);
}

/// The arrays of a call's inputs.
class Arrays {
 public:
  explicit Arrays(InputList inputs) : count_(inputs.size()) {
    kernels::Array* next = arrays_;
    for (const Tensor& input : inputs) {
      *next = array_of(input);
      has_channels_last |= next++->layout->is_channels_last();
    }
  }
  operator std::span<const kernels::Array>() const { return {arrays_, count_}; }

  /// Whether the others are scalars or have the shape of the first, as in most small ops.
  bool are_like_first() const {
    for (size_t i = 1; i < count_; ++i) {
      if (!arrays_[i].shape().empty() && arrays_[i].shape() != arrays_[0].shape()) return false;
    }
    return true;
  }

  bool has_channels_last = false;

 private:
  kernels::Array arrays_[kernels::max_map_inputs];
  size_t count_;
};

[[gnu::noinline]] Tensor broadcast_result(const Arrays& arrays, DType dtype) {
  const Shape shape = kernels::common_shape(arrays);
  return uninitialized_images(shape, dtype, arrays.has_channels_last && shape.size() == 4);
}

}  // namespace

Shape common_shape(InputList inputs) { return kernels::common_shape(Arrays(inputs)); }

Tensor run_map(kernels::Map kernel, DType dtype, InputList inputs) {
  const Arrays arrays(inputs);
  Tensor result = arrays.are_like_first() && !arrays.has_channels_last
                      ? uninitialized_like(layout_of(*inputs.begin()), dtype)
                      : broadcast_result(arrays, dtype);
  const kernels::Array out = array_of(result);
  kernels::launch({kernel, {&out, 1}, arrays});
  return result;
}

void map_into(const Tensor& out, kernels::Map kernel, InputList inputs) {
  const kernels::Array target = array_of(out);
  kernels::launch({kernel, {&target, 1}, Arrays(inputs)});
}

AxisSet broadcast_axes(const Shape& part, const Shape& whole) {
  const size_t lead = whole.size() - part.size();
  AxisSet axes;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (axis < lead || part[axis - lead] != whole[axis]) axes.add(axis);
  }
  return axes;
}

Tensor folded_into(const Tensor& x, AxisSet axes, size_t into) {
  Ints order;
  Shape shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis == into) order.append(axes.list());
    if (axes.has(axis)) {
      shape[into] *= std::exchange(shape[axis], 1);
    } else {
      order.push_back(static_cast<int64_t>(axis));
    }
  }
  return reshape(permute(x, order), shape);
}

Tensor widened(const Tensor& x) {
  const DType wide = compute_dtype(floating_dtype(x.dtype()));
  return x.dtype() == wide ? x : cast(x, wide);
}

Tensor fit_to(Tensor gradient, const Spec& input) {
  if (gradient.shape() != input.shape) {
    const Ints axes = broadcast_axes(input.shape, gradient.shape()).list();
    gradient = sum(gradient, axes, {.dtype = promote(gradient.dtype(), input.dtype)});
    if (gradient.shape() != input.shape) gradient = reshape(gradient, input.shape);
  }
  return gradient.dtype() == input.dtype ? std::move(gradient) : cast(gradient, input.dtype);
}

void require_floating(const Tensor& x, const char* what) {
  if (!is_floating(x.dtype())) fail<DTypeError>(what, " must be floating, not ", x.dtype());
}

void require_number(DType dtype) {
  if (dtype == DType::boolean) fail<DTypeError>("not defined for bool; cast it, or use the logical ops");
}

DType result_dtype(const Operand& x, const Operand& y) {
  if (x.tensor() == nullptr && y.tensor() == nullptr)
    return promote(default_dtype(x.number()), default_dtype(y.number()));
  if (x.tensor() == nullptr) return result_dtype(y, x);
  const DType dtype = x.tensor()->dtype();
  if (y.tensor() != nullptr) return promote(dtype, y.tensor()->dtype());
  return traits_of(y.number().dtype()).kind > traits_of(dtype).kind ? default_dtype(y.number()) : dtype;
}

TensorPair::TensorPair(const Operand& first, const Operand& second, OutOfRange policy, const char* op)
    : dtype_(result_dtype(first, second)) {
  const ErrorName name(op);
  x = as_tensor(first, dtype_, policy);
  y = as_tensor(second, dtype_, policy);
}

Tensor TensorPair::narrowed(Tensor result) const {
  const bool widened = is_floating(dtype_) && is_floating(result.dtype()) && result.dtype() != dtype_;
  return widened ? cast(result, dtype_) : std::move(result);
}

Tensor run_map_sum(kernels::Map kernel, const Shape& result, DType dtype, InputList inputs) {
  const Shape shape = common_shape(inputs);
  if (shape == result) return run_map(kernel, dtype, inputs);
  if (numel(shape) == 0) return filled(result, 0, dtype);
  return run_sum_of({kernel.op, kernel.compute, broadcast_axes(result, shape)}, result, dtype, inputs);
}

Tensor run_sum_of(const kernels::MapSum& kernel, const Shape& result, DType dtype, InputList inputs) {
  Tensor sums = uninitialized(result, dtype);
  if (supports(kernel)) {
    const kernels::Array out = array_of(sums);
    kernels::launch({kernel, {&out, 1}, Arrays(inputs)});
  } else {
    const Tensor terms = run_map({kernel.op, kernel.compute}, kernel.compute, inputs);
    launch(kernels::Reduce{kernels::Fold::sum, kernel.compute, kernel.axes}, {sums, Tensor()}, {terms});
  }
  return sums;
}

}  // namespace subgrad::detail
