#include <subgrad/core/base/fail.hpp>
#include <subgrad/ops/table/table.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

struct RankNotKnown {};

}  // namespace

const Shape& PartialCall::x(size_t input) const {
  if (input >= inputs.size() || !inputs[input] || !inputs[input]->shape) throw RankNotKnown{};
  return *inputs[input]->shape;
}

const PendingAttr* PartialCall::find_pending(std::string_view attr) const {
  const auto found = std::ranges::find(pending, attr, &PendingAttr::name);
  return found != pending.end() ? &*found : nullptr;
}

DType PartialCall::dtype_of(std::string_view attr) const {
  const PendingAttr* const found = find_pending(attr);
  return found != nullptr ? found->type.dtype : attrs.number(attr).dtype();
}

int64_t PartialCall::size_in(std::string_view attr) const {
  return is_pending(attr) ? any_size : std::max(attrs.integer(attr), any_size);
}

int64_t PartialCall::length_of(std::string_view attr) const {
  const PendingAttr* const list = find_pending(attr);
  if (list == nullptr) return std::ssize(attrs.integers(attr));
  return list->type.shape ? infer::count_of(*list->type.shape) : any_size;
}

MaybeShape PartialCall::sizes_in(std::string_view attr) const {
  const PendingAttr* const list = find_pending(attr);
  if (list != nullptr && !list->entries) return infer::any_sizes(length_of(attr));
  Shape shape = list != nullptr ? *list->entries : attrs.integers(attr);
  for (int64_t& entry : shape) entry = std::max(entry, any_size);
  return shape;
}

TensorType infer_result(const PartialCall& call) {
  const std::optional<DType> stated = call.attrs.optional_dtype();
  TensorType type{stated ? *stated : call.row.result.dtype(call)};
  try {
    type.shape = call.row.result.shape(call);
  } catch (const RankNotKnown&) {
    return type;
  }
  if (type.shape && std::ssize(*type.shape) > max_rank) {
    fail<ShapeError>("rank ", type.shape->size(), " is above the limit of ", max_rank);
  }
  return type;
}

namespace infer {

int64_t plus(int64_t a, int64_t b) {
  int64_t sum = 0;
  return a < 0 || b < 0 || __builtin_add_overflow(a, b, &sum) ? any_size : sum;
}

int64_t times(int64_t a, int64_t b) {
  int64_t product = 0;
  return a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) ? any_size : product;
}

int64_t count_of(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count = times(count, size);
  return count;
}

MaybeShape any_sizes(int64_t rank) {
  return rank < 0 || rank > max_rank ? MaybeShape() : Shape::filled(rank, any_size);
}

Shape padded(Shape shape, size_t rank) {
  while (shape.size() < rank) shape.insert_at(0, 1);
  return shape;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape shape = padded(a, b.size());
  const Shape other = padded(b, a.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1 || (shape[i] == any_size && other[i] != 1)) shape[i] = other[i];
  }
  return shape;
}

Shape with(Shape shape, int64_t axis, int64_t size) {
  shape[checked_axis(axis, shape)] = size;
  return shape;
}

Shape without(Shape shape, int64_t axis) {
  shape.erase_at(checked_axis(axis, shape));
  return shape;
}

Shape joined(Shape shape, const Shape& more) {
  shape.append(more);
  return shape;
}

MaybeShape reduced_over(const PartialCall& call, std::string_view axes) {
  if (call.is_pending("keepdims")) return {};
  const bool keepdims = call.attrs.flag("keepdims");
  if (!keepdims && !call.is_given(axes)) return Shape{};
  if (!call.is_pending(axes)) return reduced_shape(call.x(), checked_axes(call.attrs.axes(axes), call.x()), keepdims);
  if (keepdims) return any_sizes(call.rank());
  return call.length_of(axes) >= 0 ? any_sizes(call.rank() - call.length_of(axes)) : MaybeShape();
}

MaybeShape broadcast_inputs(const PartialCall& call) {
  Shape shape;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.inputs[i]) shape = broadcast(shape, call.x(i));
  }
  return shape;
}

MaybeShape stacked_shape(const PartialCall& call) {
  if (call.is_pending("axis")) return any_sizes(call.rank() + 1);
  Shape shape = call.x();
  shape.insert_at(checked_axis(call.attrs.integer("axis"), call.x(), 1), std::ssize(call.inputs));
  return shape;
}

DType promoted(const PartialCall& call) {
  DType dtype = call.inputs.empty() ? DType::float32 : DType::boolean;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const std::optional<TensorType>& input = call.inputs[i];
    if (input && (is_floating(input->dtype) || call.row.input(i).domain != Domain::index))
      dtype = promote(dtype, input->dtype);
  }
  return dtype;
}

DType summed(const PartialCall& call) {
  const DType dtype = promoted(call);
  return is_floating(dtype) ? dtype : compute_dtype(dtype);
}

}  // namespace infer
}  // namespace subgrad::detail
