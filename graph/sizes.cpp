#include <subgrad/core/tensor_access.hpp>
#include <subgrad/core/trace_watch.hpp>
#include <subgrad/graph/sizes.hpp>
#include <subgrad/graph/trace.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/views.hpp>

namespace subgrad::detail {
namespace {

bool sizes_may_vary() { return TraceWatch::active != nullptr && TraceWatch::active->has_free_axes(); }

Shape as_shape(const Sizes& sizes) {
  Shape values;
  for (const Size& size : sizes) values.push_back(size.value);
  return values;
}

Tensor as_tensor(const Sizes& sizes) {
  std::vector<Tensor> parts;
  parts.reserve(sizes.size());
  for (const Size& size : sizes) {
    const int64_t axis = size.source != nullptr && size.axis < 0 ? size.axis + size.source->rank() : size.axis;
    parts.push_back(size.source != nullptr ? slice(shape(*size.source), 0, axis, axis + 1)
                                           : filled({1}, size.value, DType::int64));
  }
  return concat(parts);
}

}  // namespace

Sizes leading_sizes(const Tensor& x, int64_t count) {
  Sizes sizes;
  for (int64_t axis = 0; axis < count; ++axis) sizes.emplace_back(x, axis);
  return sizes;
}

Tensor reshape_to(const Tensor& x, const Sizes& sizes) {
  if (!sizes_may_vary()) return reshape(x, as_shape(sizes));
  const DefaultDevice of_sizes(x.device());
  return call_op("reshape", {x}, {}, {{"shape", as_tensor(sizes)}}).front();
}

Tensor zeros_of(const Sizes& sizes, DType dtype, Device device) {
  const DefaultDevice chosen(device);
  if (!sizes_may_vary()) return zeros(as_shape(sizes), dtype);
  return call_op("zeros", {}, {{"dtype", dtype}}, {{"shape", as_tensor(sizes)}}).front();
}

}  // namespace subgrad::detail
