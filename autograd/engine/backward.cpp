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
  const Saved& saved = node_.inputs[index].saved;
  if (has_changed(saved)) fail_changed(node_, text("input ", index), saved.value.shape());
  return saved.value;
}

Tensor Backward::result() const {
  const Ref<Storage>& storage = node_.saved_result;
  const Spec& output = node_.outputs[0];
  if (storage->version() != node_.saved_result_version) fail_changed(node_, "the result", output.shape);
  Tensor values = TensorAccess::make(storage, storage->data(), output.dtype, Layout(output.shape));
  return may_fuse() ? values : attach(std::move(values), Ref<History>::share(&node_));
}

const Tensor& Backward::kept(size_t index) const {
  const Saved& saved = node_.saved_extras[index];
  if (has_changed(saved)) fail_changed(node_, "a value that it computed", saved.value.shape());
  return saved.value;
}

}  // namespace subgrad::detail
