#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/kernels/launch.hpp>

#include <algorithm>
#include <exception>

namespace subgrad::detail {

OpScope::OpScope(const char* name, std::span<const Tensor> inputs, AttrList attrs) : name_(name) {
  open(inputs, attrs);
}

void OpScope::move_to(Device device) const {
  for (const Tensor* input : inputs_) {
    if (!input->defined() || input->device() == device || (input->device().is_cpu() && input->rank() == 0)) continue;
    kernels::fail_two_devices(input->device(), device);
  }
  current_device = device;
}

void OpScope::capture(AttrList attrs) {
  if (outer_.depth < 0) {
    TraceWatch::active = outer_.watch;
    return;
  }
  call_ = std::make_unique<OpCall>(OpCall{name_, {}, attrs, {}});
  for (const Tensor* input : inputs_) call_->inputs.push_back(*input);
  for (Observer* observer = Observer::innermost; observer != nullptr; observer = observer->outer())
    observer->on_start();
}

void OpScope::report(std::span<const Tensor> results) {
  call_->outputs.assign(results.begin(), results.end());
  const NoGrad unrecorded;
  // One that throws, as the anomaly mode does, must not hide the op from a recorder further out.
  std::exception_ptr first_error;
  for (Observer* observer = Observer::innermost; observer != nullptr; observer = observer->outer()) {
    try {
      observer->on_call(*call_);
    } catch (...) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  if (first_error) std::rethrow_exception(first_error);
}

void Op::link(Node* node, std::span<Tensor> results) {
  Ref<History> owner = Ref<History>::adopt(node);
  node->inputs.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Edge& edge = node->inputs.emplace_back(*inputs_[i]);
    if ((kept_inputs_ >> std::min<size_t>(i, 63) & 1U) != 0) edge.saved = Saved(*inputs_[i]);
  }
  if (keeps_result_) {
    Tensor& y = results.front();
    if (!layout_of(y).is_dense() || body_of(y).data != body_of(y).storage->data()) y = copy_of(y, y.dtype());
    node->saved_result = body_of(y).storage;
    node->saved_result_is_channels_last = layout_of(y).is_channels_last();
    node->saved_result_version = node->saved_result->version();
  }
  node->holds_values = kept_inputs_ != 0 || keeps_result_ || !extras_.empty();
  if (!extras_.empty()) node->saved_extras = std::move(extras_);
  const auto link_result = [&](size_t i, Ref<History> history) {
    node->outputs.emplace_back(results[i]);
    if (is_floating(results[i].dtype())) results[i] = attach(std::move(results[i]), std::move(history), i);
  };
  // The last takes over the first reference, which spares most ops two locked instructions.
  for (size_t i = 0; i + 1 < results.size(); ++i) link_result(i, owner);
  if (!results.empty()) link_result(results.size() - 1, std::move(owner));
}

}  // namespace subgrad::detail
