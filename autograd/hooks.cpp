#include <subgrad/autograd/engine/node_metadata.hpp>
#include <subgrad/autograd/engine/variable.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/hooks.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>

namespace subgrad {

using namespace detail;

namespace {

NodeMetadata& metadata_of(const Tensor& x, const char* caller) {
  if (!x.requires_grad()) fail<AutogradError>(caller, ": the tensor is not tracked, so no gradient will reach it");
  return node_of(x)->metadata();
}

HookHandle add_hook(const Tensor& x, const char* caller, Hook::Moment moment,
                    std::function<Tensor(const Tensor&)> call) {
  const std::shared_ptr<HookList>& list = metadata_of(x, caller).hooks;
  const auto hook = std::make_shared<const Hook>(Hook{moment, body_of(x).output, std::move(call), is_variable(x)});
  const std::lock_guard lock(list->mutex);
  list->entries.push_back(hook);
  // The hooks of other tensors are a part of the function that makes those, or else lie outside any plan.
  if (hook->is_on_variable) stamp_setting(hook.get(), true);
  return {list, hook};
}

std::vector<std::shared_ptr<const Hook>> copy_of_entries(HookList& list) {
  const std::lock_guard lock(list.mutex);
  return list.entries;
}

}  // namespace

void HookHandle::remove() const {
  const std::shared_ptr<HookList> list = list_.lock();
  const std::shared_ptr<const Hook> hook = hook_.lock();
  if (!list || !hook) return;
  const std::lock_guard lock(list->mutex);
  if (std::erase(list->entries, hook) > 0 && hook->is_on_variable) stamp_setting(hook.get(), false);
}

HookHandle detail::add_gradient_hook(const Tensor& x, std::function<Tensor(const Tensor&)> hook) {
  return add_hook(x, "on_grad", Hook::Moment::complete, std::move(hook));
}

HookHandle on_grad_collected(const Tensor& x, std::function<void(const Tensor&)> hook) {
  if (!is_variable(x)) fail<AutogradError>("on_grad_collected: the tensor is not a variable; use on_grad");
  return add_hook(x, "on_grad_collected", Hook::Moment::collected, [hook = std::move(hook)](const Tensor& gradient) {
    hook(gradient);
    return Tensor();
  });
}

void after_sweep(std::function<void()> f) {
  if (calls_after_sweep == nullptr) fail<AutogradError>("after_sweep: no sweep is running; call it from a hook");
  calls_after_sweep->push_back(std::move(f));
}

void keep_grad(const Tensor& x) {
  if (is_variable(x)) return;
  NodeMetadata& metadata = metadata_of(x, "keep_grad");
  const size_t output = body_of(x).output;
  const std::lock_guard lock(metadata.mutex);
  if (metadata.keepers.size() <= output) metadata.keepers.resize(output + 1);
  if (!metadata.keepers[output]) metadata.keepers[output] = Ref<History>::adopt(new Variable(x));
}

void detail::run_hooks(Node& node, Hook::Moment moment, std::span<Tensor> gradients) {
  for (const std::shared_ptr<const Hook>& hook : copy_of_entries(*node.metadata().hooks)) {
    Tensor& gradient = gradients[hook->output];
    if (hook->moment != moment || !gradient.defined()) continue;
    const uint32_t version = body_of(gradient).storage->version();
    Tensor replacement = hook->call(gradient);
    if (moment == Hook::Moment::complete && body_of(gradient).storage->version() != version) {
      throw AutogradError(
          text("on_grad: a hook on the result of ", node.name,
               " wrote in place to its argument, which other gradients may share; return a new tensor"));
    }
    if (!replacement.defined()) continue;
    if (replacement.dtype() != gradient.dtype() || replacement.shape() != gradient.shape()) {
      throw AutogradError(text("on_grad: a hook on the result of ", node.name, " returned ", replacement.dtype(),
                               replacement.shape(), " for a gradient of ", gradient.dtype(), gradient.shape()));
    }
    if (replacement.device() != gradient.device()) {
      throw DeviceError(text("on_grad: a hook on the result of ", node.name, " returned a tensor on ",
                             replacement.device(), " for a gradient on ", gradient.device(), "; move it with sg::to"));
    }
    gradient = std::move(replacement);
  }
}

SmallVector<size_t, 2> detail::watched_outputs(Node& node) {
  NodeMetadata& metadata = node.metadata();
  const std::scoped_lock lock(metadata.mutex, metadata.hooks->mutex);
  SmallVector<size_t, 2> outputs;
  for (const auto& hook : metadata.hooks->entries) outputs.push_back(hook->output);
  for (size_t output = 0; output < metadata.keepers.size(); ++output) {
    if (metadata.keepers[output]) outputs.push_back(output);
  }
  return outputs;
}

void detail::collect_kept(Node& node, std::span<const Tensor> gradients) {
  NodeMetadata& metadata = node.metadata();
  const std::lock_guard lock(metadata.mutex);
  for (size_t output = 0; output < metadata.keepers.size(); ++output) {
    if (!metadata.keepers[output] || !gradients[output].defined()) continue;
    static_cast<Variable&>(*metadata.keepers[output]).collect(gradients[output]);
  }
}

}  // namespace subgrad
