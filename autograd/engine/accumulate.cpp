#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/launch.hpp>

#include <memory>

namespace subgrad::detail {
namespace {

void add_into(const Tensor& out, const Tensor& x, const Tensor& y) {
  launch(kernels::Map{kernels::Elementwise::add, compute_dtype(out.dtype())}, {out}, {x, y});
}

Tensor recorded_sum(const Tensor& x, const Tensor& y) {
  Op op("add", {x, y});
  Tensor sum =
      uninitialized_images(x.shape(), x.dtype(), layout_of(x).is_channels_last() || layout_of(y).is_channels_last());
  add_into(sum, x, y);
  return op.record(std::move(sum), [](const Backward& b) { return converted(b.grad(), b.spec().dtype); });
}

using Regions = std::shared_ptr<const std::vector<Region>>;

std::vector<Tensor> read_regions(const Tensor& whole, const Regions& regions);

// This op and `read_regions` are each other's derivatives.
Tensor sum_regions(const std::vector<Tensor>& values, const Regions& regions, const Shape& shape) {
  Op op("sum_regions", values);
  op.repeat_by([=](const std::vector<Tensor>& others) { return std::vector{sum_regions(others, regions, shape)}; });
  Spec whole(values.front());
  whole.shape = shape;
  Tensor total;
  for (size_t i = 0; i < values.size(); ++i) accumulate(total, whole, (*regions)[i], values[i]);
  return op.record(std::move(total), [=](Backward& b) {
    std::vector<Tensor> parts = read_regions(b.grad(), regions);
    for (size_t i = 0; i < parts.size(); ++i) b.give(i, converted(std::move(parts[i]), b.spec(i).dtype));
  });
}

std::vector<Tensor> read_regions(const Tensor& whole, const Regions& regions) {
  Op op("read_regions", {whole});
  op.repeat_by([=](const std::vector<Tensor>& others) { return read_regions(others[0], regions); });
  const Tensor source = dense(whole, whole.dtype());
  std::vector<Tensor> parts;
  for (const Region& region : *regions) {
    parts.push_back(view_of(source, region.layout, region.offset));
    if (!region.index.defined()) continue;
    Tensor found =
        uninitialized_like(region.layout.narrowed(region.axis, region.index.shape()[region.axis]), whole.dtype());
    launch(kernels::Gather{region.axis}, {found}, {parts.back(), region.index});
    parts.back() = std::move(found);
  }
  return op.record(std::move(parts), [=](const Backward& b) {
    std::vector<Tensor> values(regions->size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = b.grad(i);
    return converted(sum_regions(values, regions, b.spec().shape), b.spec().dtype);
  });
}

}  // namespace

void add_gradient(Tensor& total, Tensor gradient) {
  if (!total.defined()) {
    total = std::move(gradient);
    return;
  }
  if (!is_overwritable(total) && total.dtype() == gradient.dtype()) std::swap(total, gradient);
  if (!grad_enabled() && is_overwritable(total)) return add_into(total, total, gradient);
  total = recorded_sum(total, gradient);
}

void accumulate(Tensor& total, Tensor gradient) {
  if (total.defined()) total = converted(std::move(total), compute_dtype(gradient.dtype()));
  add_gradient(total, std::move(gradient));
}

void accumulate(Tensor& total, const Spec& whole, const Region& region, const Tensor& values) {
  const DType wide = compute_dtype(whole.dtype);
  const bool is_lookup = region.index.defined();
  if (!total.defined()) {
    total = filled(whole.shape, 0, is_lookup ? wide : whole.dtype, whole.device);
    if (!is_lookup) return copy_into(view_of(total, region.layout, region.offset), values);
  }
  if (total.dtype() != wide || !is_exclusive(total)) total = copy_of(total, wide);
  const Tensor target = view_of(total, region.layout, region.offset);
  if (!is_lookup) return add_onto(target, values);
  launch(kernels::Scatter{region.axis}, {target},
         {values.dtype() == wide ? values : copy_of(values, wide),
          view_of(region.index, layout_of(region.index).broadcast(values.shape()))});
}

void RegionTerms::add(Region region, Tensor values) {
  // The rules hold the regions as plain data, so they would not see a later write to the caller's indices.
  if (region.index.defined()) region.index = copy_of(region.index, DType::int64);
  regions_.push_back(std::move(region));
  values_.push_back(std::move(values));
}

Tensor RegionTerms::sum(const Spec& whole) && {
  return sum_regions(values_, std::make_shared<const std::vector<Region>>(std::move(regions_)), whole.shape);
}

Tensor converted(Tensor x, DType dtype) {
  if (x.dtype() == dtype) return x;
  Op op("cast", {x}, {{"dtype", dtype}});
  return op.record(dense_images(x, dtype, layout_of(x).is_channels_last()),
                   [](const Backward& b) { return converted(b.grad(), b.spec().dtype); });
}

Tensor row_major(const Tensor& x) {
  Op op("contiguous", {x});
  return op.record(x.is_contiguous() ? view_of(x, Layout(x.shape())) : copy_of(x, x.dtype()),
                   ViewRule([](const Layout& input, size_t /*output*/) { return Region{input}; },
                            [](const Backward& b) { return b.grad(); }));
}

Tensor moved_to(Device device, const Tensor& x) {
  Op op("to", {x});
  // Graphs and cases name no device, so to them it is a copy.
  if (OpCall* const observed = op.observed_call()) observed->name = "clone";
  // The sweep takes each gradient to the device of its tensor.
  return op.record(x.device() == device ? alias_of(x) : copy_on(device, x), [](const Backward& b) { return b.grad(); });
}

void add_onto(const Tensor& view, const Tensor& part) { add_into(view, view, part); }

}  // namespace subgrad::detail
