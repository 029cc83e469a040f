#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/views.hpp>

namespace subgrad::detail {
namespace {

constexpr int64_t small_map = 1024;

DType default_dtype(Scalar number) { return is_floating(number.dtype()) ? DType::float32 : number.dtype(); }

Tensor as_tensor(const Operand& operand, DType dtype, OutOfRange policy) {
  if (operand.tensor() != nullptr) return *operand.tensor();
  const Scalar number = operand.number();
  if (is_floating(dtype)) return parameter(number, dtype);
  if (policy == OutOfRange::wraps || number.fits(dtype)) return filled({}, number, dtype);
  if (policy == OutOfRange::is_refused)
    fail<ValueError>("the number ", number, " does not fit the other operand's dtype, ", dtype);
  return filled({}, number, DType::int64);
}

/// The usual small op: dense operands that are like the first, or scalars. Skipping the broadcast saves a seventh of
/// it. The result is undefined for any other.
Tensor run_small_map(const kernels::MapKernel& kernel, InputList inputs) {
  const Layout& layout = layout_of(*inputs.begin());
  if (layout.numel() > small_map) return {};
  kernels::MapInput runs[kernels::max_map_inputs];
  kernels::MapInput* run = runs;
  for (const Tensor& input : inputs) {
    const TensorBody& body = body_of(input);
    const bool scalar = body.layout.rank() == 0;
    const bool alike = &body.layout == &layout || scalar || body.layout.shape() == layout.shape();
    if (!alike || body.dtype != kernel.compute || !body.layout.is_contiguous()) return {};
    *run++ = {body.data, scalar};
  }
  if (Budget::current != nullptr) Budget::current->admit(layout.shape());
  Ref<Storage> storage = Storage::allocate(layout.numel() * item_size(kernel.compute));
  std::byte* const data = storage->data();
  kernel.loop(data, runs, layout.numel());
  return TensorAccess::make(std::move(storage), data, kernel.compute, Layout(layout.shape()));
}

}  // namespace

Shape common_shape(InputList inputs) {
  Shape shape = inputs.begin()->get().shape();
  for (const Tensor& input : std::span(inputs).subspan(1)) {
    if (input.rank() > 0 && input.shape() != shape) shape = broadcast_shapes(shape, input.shape());
  }
  return shape;
}

Tensor run_map(const kernels::MapKernel& kernel, DType dtype, InputList inputs) {
  Tensor result = dtype == kernel.compute ? run_small_map(kernel, inputs) : Tensor();
  if (result.defined()) return result;
  result = uninitialized(common_shape(inputs), dtype);
  kernels::Array arrays[kernels::max_map_inputs];
  size_t count = 0;
  for (const Tensor& input : inputs) arrays[count++] = array_of(input);
  kernels::map(kernel, array_of(result), {arrays, count});
  return result;
}

AxisSet broadcast_axes(const Shape& part, const Shape& whole) {
  const size_t lead = whole.size() - part.size();
  AxisSet axes;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (axis < lead || part[axis - lead] != whole[axis]) axes.add(axis);
  }
  return axes;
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

Tensor run_map_sum(const kernels::MapKernel& kernel, const Shape& result, DType dtype, InputList inputs) {
  const Shape shape = common_shape(inputs);
  if (shape == result) return run_map(kernel, dtype, inputs);
  if (numel(shape) == 0) return filled(result, 0, dtype);
  SmallVector<kernels::Array, kernels::max_map_inputs> arrays;
  for (const Tensor& input : inputs) arrays.push_back(array_of(input));
  Tensor sums = uninitialized(result, dtype);
  kernels::map_sum(kernel, array_of(sums), arrays, shape, broadcast_axes(result, shape));
  return sums;
}

}  // namespace subgrad::detail
