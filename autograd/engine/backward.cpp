#include <subgrad/autograd/engine/backward.hpp>
#include <subgrad/core/base/fail.hpp>

namespace subgrad::detail {
namespace {

[[noreturn]] void fail_changed(const Node& node, const std::string& what, const Shape& shape) {
  throw AutogradError(text(node.name, ": ", what, ", of shape ", shape,
                           ", was written in place after it was saved for backward; run backward before the write"));
}

bool has_changed(const Saved& saved) {
  return saved.value.defined() && body_of(saved.value).storage->version() != saved.version;
}

}  // namespace

const Tensor& Backward::grad(size_t output) const {
  Tensor& gradient = upstream_[output];
  const Spec& spec = node_.outputs[output];
  if (!gradient.defined()) gradient = filled(spec.shape, 0, spec.dtype, spec.device);
  return gradient;
}

const Tensor& Backward::input(size_t index) const {
  const Edge& edge = node_.inputs[index];
  const Tensor& value = edge.saved.value;
  if (has_changed(edge.saved)) fail_changed(node_, text("input ", index), value.shape());
  if (may_fuse() || !value.defined() || node_of(value) == edge.node()) return value;
  Tensor& as_recorded = inputs_[index].as_recorded;
  if (!as_recorded.defined()) as_recorded = attach(alias_of(value), edge.source, edge.output);
  return as_recorded;
}

bool Backward::is_intact(size_t index) const { return !has_changed(node_.inputs[index].saved); }

Tensor Backward::result() const {
  const Ref<Storage>& storage = node_.saved_result;
  const Spec& output = node_.outputs[0];
  if (storage->version() != node_.saved_result_version) fail_changed(node_, "the result", output.shape);
  Tensor values = TensorAccess::make(
      storage, storage->data(), output.dtype,
      node_.saved_result_is_channels_last ? Layout::channels_last(output.shape) : Layout(output.shape));
  return may_fuse() ? values : attach(std::move(values), Ref<History>::share(&node_));
}

const Tensor& Backward::kept(size_t index) const {
  const Saved& saved = node_.saved_extras[index];
  if (has_changed(saved)) fail_changed(node_, "a value that it keeps", saved.value.shape());
  return saved.value;
}

}  // namespace subgrad::detail
