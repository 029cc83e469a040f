#include <subgrad/autograd/freeze.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/placeholder.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/train/modules/part_list.hpp>

#include <algorithm>
#include <typeinfo>
#include <unordered_map>
#include <unordered_set>

namespace subgrad {

using namespace detail;

/// One of the two is set.
struct detail::HookBody {
  std::function<void(Tensor&)> before;
  std::function<void(const Tensor&, Tensor&)> after;
  bool is_removed = false;
};

namespace {

void check_parameter(const Part& part) {
  const Tensor& x = *part.tensor;
  if (is_variable(x) || is_frozen(x)) return;
  fail<AutogradError>("the parameter '", part.name, "' is ", x.requires_grad() ? "the result of an op" : "not tracked",
                      ", so it cannot be trained; make it with sg::variable, or change its values with sg::assign");
}

/// Each tensor of a kind, under the first of its names.
NamedTensors distinct(const Module& module, PartKind kind) {
  const PartList list(module);
  NamedTensors found;
  std::unordered_set<const TensorBody*> seen;
  for (const Part& part : list.parts()) {
    if (part.kind != kind || !seen.insert(&body_of(*part.tensor)).second) continue;
    if (kind == PartKind::parameter) check_parameter(part);
    found.add(part.name, *part.tensor);
  }
  return found;
}

Tensor copied(const Tensor& x, DType dtype, Device device) {
  // A broadcast tensor travels as the elements that it stores, and a placeholder stays one.
  const Tensor stored = view_of(x, layout_of(x).without_repeats());
  Tensor values = uninitialized(is_placeholder(x) ? stored.shape() : x.shape(), dtype, device);
  copy_into(values, stored.numel() < x.numel() ? copy_on(device, stored) : x);
  return is_placeholder(x) ? view_of(values, layout_of(values).broadcast(x.shape())) : values;
}

Tensor duplicate(const Tensor& x, std::optional<DType> dtype, std::optional<Device> device) {
  Tensor values =
      copied(x, is_floating(x.dtype()) ? dtype.value_or(x.dtype()) : x.dtype(), device.value_or(x.device()));
  if (!is_variable(x) && !is_frozen(x)) return values;
  Tensor leaf = variable(values);
  if (is_frozen(x)) freeze(leaf);
  return leaf;
}

/// Refuses a copy whose members cannot be rebound without harm to the original.
void check_is_separate(const PartList& copy, const PartList& original, const char* caller) {
  const Module& copied = *copy.parts()[0].module;
  const Module& source = *original.parts()[0].module;
  if (typeid(copied) != typeid(source)) {
    fail<ValueError>(caller, ": the module was passed as one of its base classes, so the copy would lack a part of it");
  }
  std::unordered_set<const Tensor*> members;
  for (const Part& part : original.parts()) members.insert(part.tensor);
  for (const Part& part : copy.parts()) {
    if (part.tensor != nullptr && members.contains(part.tensor)) {
      fail<ValueError>(caller, ": '", part.name, "' is held through a pointer or a reference; hold it by value");
    }
  }
}

}  // namespace

NamedTensors Module::named_parameters() const { return distinct(*this, PartKind::parameter); }

NamedTensors Module::named_buffers() const { return distinct(*this, PartKind::buffer); }

int64_t Module::parameter_count() const {
  int64_t count = 0;
  for (const Tensor& parameter : parameters()) count += parameter.numel();
  return count;
}

NamedTensors Module::state() const {
  const PartList list(*this);
  NamedTensors state;
  for (const Part& part : list.parts()) {
    if (part.kind == PartKind::parameter || part.kind == PartKind::buffer) state.add(part.name, *part.tensor);
  }
  return state;
}

LoadReport Module::load(const NamedTensors& values, const LoadOptions& options) {
  return assign_by_name(state(), values, options);
}

void Module::train(bool on) {
  const PartList list(*this);
  for (const Part& part : list.parts()) {
    if (part.module != nullptr) PartList::set_mode(*part.module, on);
  }
}

void Module::freeze() {
  for (const Tensor& parameter : parameters()) subgrad::freeze(parameter);
}

void Module::unfreeze() {
  for (const Tensor& parameter : parameters()) subgrad::unfreeze(parameter);
}

void Module::clear_grad() const {
  for (const Tensor& parameter : parameters()) {
    if (parameter.requires_grad()) parameter.clear_grad();
  }
}

void ForwardHookHandle::remove() const {
  const std::shared_ptr<HookBody> body = body_.lock();
  if (body && !std::exchange(body->is_removed, true)) stamp_setting(body.get(), false);
}

ForwardHookHandle Module::before_forward(std::function<void(Tensor&)> hook) { return add_hook({std::move(hook), {}}); }

ForwardHookHandle Module::after_forward(std::function<void(const Tensor&, Tensor&)> hook) {
  return add_hook({{}, std::move(hook)});
}

ForwardHookHandle Module::add_hook(HookBody body) {
  if (!body.before && !body.after) fail<ValueError>("the forward hook is an empty function");
  std::erase_if(hooks_, [](const auto& hook) { return hook->is_removed; });
  ForwardHookHandle handle;
  handle.body_ = hooks_.emplace_back(std::make_shared<HookBody>(std::move(body)));
  stamp_setting(hooks_.back().get(), true);
  return handle;
}

void Module::note_call() const {
  detail::Capture* const capture = detail::Capture::active();
  if (capture == nullptr || capture->guarded.contains(this)) return;
  const PartList list(*this);
  const auto identity = [](const Part& part) {
    return part.tensor != nullptr ? static_cast<const void*>(&body_of(*part.tensor)) : part.module;
  };
  std::vector<const void*> identities;
  std::vector<std::weak_ptr<const void>> modules;
  for (const Part& part : list.parts()) {
    identities.push_back(identity(part));
    if (part.module == nullptr) continue;
    capture->guarded.insert(part.module);
    modules.push_back(part.module->lifetime_.watch());
  }
  capture->guards.emplace_back([=, this] {
    return std::ranges::none_of(modules, &std::weak_ptr<const void>::expired) &&
           std::ranges::equal(PartList(*this).parts(), identities, {}, identity);
  });
}

Tensor Module::run_hooks(Tensor x, const std::function<Tensor(const Tensor&)>& forward) const {
  // A hook may add another, which then waits for the next pass.
  const std::vector<std::shared_ptr<HookBody>> hooks = hooks_;
  for (const auto& hook : hooks) {
    if (hook->before && !hook->is_removed) hook->before(x);
  }
  Tensor y = forward(x);
  for (const auto& hook : hooks) {
    if (hook->after && !hook->is_removed) hook->after(x, y);
  }
  return y;
}

void detail::unshare(Module& copy, const Module& original, std::optional<DType> dtype, std::optional<Device> device) {
  if (dtype && !is_floating(*dtype)) fail<DTypeError>("cast: a module's dtype must be floating, not ", *dtype);
  const PartList list(copy);
  check_is_separate(list, PartList(original), dtype ? "cast" : device ? "to" : "clone");

  // The original keeps each body alive, so no address is reused.
  std::unordered_map<const TensorBody*, Tensor> duplicates;
  for (const Part& part : list.parts()) {
    if (part.tensor == nullptr) continue;
    Tensor& fresh = duplicates[&body_of(*part.tensor)];
    if (!fresh.defined()) fresh = duplicate(*part.tensor, dtype, device);
    *part.tensor = fresh;
  }
}

}  // namespace subgrad
