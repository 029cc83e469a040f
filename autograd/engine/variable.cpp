#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/node_metadata.hpp>
#include <subgrad/autograd/engine/variable.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/core/trace_watch.hpp>

namespace subgrad {
namespace detail {
namespace {

/// The ids, repeated along the other axes of `shape`.
Tensor as_column(const Tensor& ids, const Shape& shape) {
  Strides strides = Strides::filled(shape.size(), 0);
  strides[0] = 1;
  return view_of(ids, Layout(shape, strides));
}

Tensor with_rows(const Spec& whole, Tensor total, std::span<const GradientRows> terms) {
  const DefaultDevice device(whole.device);
  for (const auto& [ids, values] : terms)
    accumulate(total, whole, {Layout(whole.shape), 0, as_column(ids, values.shape())}, values);
  return dense(total, whole.dtype);
}

}  // namespace

void Variable::tell_capture(bool is_used) const {
  if (Capture* const capture = Capture::active()) capture->on_gradient(const_cast<Variable&>(*this), is_used);
}

Variable::Gradient Variable::collected() const {
  const std::lock_guard lock(mutex_);
  return gradient_;
}

void Variable::set_collected(Gradient gradient) {
  const std::lock_guard lock(mutex_);
  gradient_ = std::move(gradient);
}

void Variable::collect(Tensor gradient) {
  tell_capture(true);
  const std::lock_guard lock(mutex_);
  if (frozen_) return;
  write_out_rows();
  gradient_.rows.clear();
  add_gradient(gradient_.whole, std::move(gradient));
  // Optimizers write to gradients, so each variable's must be its own.
  if (!is_exclusive(gradient_.whole)) gradient_.whole = copy_of(gradient_.whole, gradient_.whole.dtype());
}

bool Variable::collect_rows(const Region& region, const Tensor& values) {
  const Spec& whole = outputs[0];
  if (!keeps_rows_ || !region.index.defined() || region.axis != 0 || region.index.numel() != values.size(0) ||
      region.layout.shape() != whole.shape || !region.layout.is_contiguous()) {
    return false;
  }
  tell_capture(true);
  const std::lock_guard lock(mutex_);
  if (frozen_) return true;
  if (gradient_.whole.defined() && gradient_.rows.empty()) return false;
  // The caller may write to its indices, and the sweep's gradient may be shared.
  const Tensor ids = copy_of(region.index, DType::int64);
  gradient_.rows.push_back({view_of(ids, Layout(Shape{ids.numel()})), copy_of(values, whole.dtype)});
  gradient_.are_merged = false;
  if (gradient_.whole.defined())
    gradient_.whole = with_rows(whole, std::move(gradient_.whole), {&gradient_.rows.back(), 1});
  return true;
}

void Variable::write_out_rows() {
  if (!gradient_.whole.defined() && !gradient_.rows.empty())
    gradient_.whole = with_rows(outputs[0], {}, gradient_.rows);
}

std::optional<GradientRows> Variable::rows(FunctionRef<GradientRows(const std::vector<GradientRows>&)> merge) {
  tell_capture(true);
  const std::lock_guard lock(mutex_);
  if (gradient_.rows.empty()) return std::nullopt;
  if (!gradient_.are_merged) gradient_.rows = {merge(gradient_.rows)};
  gradient_.are_merged = true;
  if (gradient_.whole.defined()) {
    // Whoever asked for the whole may have written to it.
    const auto& [ids, values] = gradient_.rows[0];
    launch(kernels::Gather{0}, {values}, {gradient_.whole, as_column(ids, values.shape())});
    gradient_.whole = {};
  }
  return gradient_.rows[0];
}

Tensor Variable::gradient() {
  tell_capture(true);
  const std::lock_guard lock(mutex_);
  write_out_rows();
  return gradient_.whole;
}

bool Variable::has_gradient() const {
  tell_capture(true);
  const std::lock_guard lock(mutex_);
  return gradient_.whole.defined() || !gradient_.rows.empty();
}

void Variable::set_frozen(bool frozen) {
  if (const NodeMetadata* const present = find_metadata()) {
    const std::lock_guard lock(present->hooks->mutex);
    present->hooks->entries.clear();
  }
  tell_capture(false);
  stamp_setting(this, frozen);
  const std::lock_guard lock(mutex_);
  gradient_ = {};
  frozen_ = frozen;
}

void Variable::set_gradient(Tensor gradient) {
  tell_capture(false);
  set_collected({std::move(gradient), {}});
}

}  // namespace detail

namespace {

/// Where the gradient of `x` collects; null unless it is a variable or was given to `keep_grad`.
detail::Variable* find_collector(const Tensor& x) {
  if (!x.requires_grad()) return nullptr;
  detail::Node* const node = detail::node_of(x);
  if (node->is_variable()) return static_cast<detail::Variable*>(node);
  detail::NodeMetadata* const metadata = node->find_metadata();
  if (metadata == nullptr) return nullptr;
  const size_t output = detail::body_of(x).output;
  const std::lock_guard lock(metadata->mutex);
  return output < metadata->keepers.size() ? static_cast<detail::Variable*>(metadata->keepers[output].get()) : nullptr;
}

detail::Variable& variable_of(const Tensor& x, const char* caller) {
  detail::Variable* const collector = find_collector(x);
  if (collector == nullptr) {
    detail::fail<AutogradError>(caller, ": only a variable collects a gradient, and this tensor is ",
                                x.requires_grad()
                                    ? "the result of an op; ask sg::grad for its gradient, or call sg::keep_grad first"
                                    : "not tracked; make it with sg::variable");
  }
  return *collector;
}

}  // namespace

Tensor variable(const Tensor& values) {
  if (!is_floating(values.dtype())) {
    detail::fail<DTypeError>("variable: a tensor of ", values.dtype(), " cannot have a gradient; cast it to a float");
  }
  Tensor leaf =
      detail::attach(detail::alias_of(values), detail::Ref<detail::History>::adopt(new detail::Variable(values)));
  if (detail::TraceWatch* const watch = detail::TraceWatch::active) watch->on_variable(values, leaf);
  return leaf;
}

bool is_variable(const Tensor& x) { return x.requires_grad() && detail::node_of(x)->is_variable(); }

void set_grad(const Tensor& x, const Tensor& gradient) {
  detail::Variable& leaf = variable_of(x, "set_grad");
  if (gradient.shape() != x.shape()) {
    detail::fail<ShapeError>("set_grad: the gradient has shape ", gradient.shape(), ", the variable ", x.shape());
  }
  if (gradient.dtype() != x.dtype()) {
    detail::fail<DTypeError>("set_grad: the gradient is ", gradient.dtype(), ", the variable ", x.dtype());
  }
  leaf.set_gradient(detail::copy_on(x.device(), gradient));
}

Tensor Tensor::grad() const {
  const Tensor gradient = variable_of(*this, "grad").gradient();
  return gradient.defined() ? gradient : detail::filled(shape(), 0, dtype(), device());
}

bool Tensor::has_grad() const {
  const detail::Variable* const collector = find_collector(*this);
  return collector != nullptr && collector->has_gradient();
}

void Tensor::clear_grad() const { variable_of(*this, "clear_grad").set_gradient({}); }

}  // namespace subgrad
