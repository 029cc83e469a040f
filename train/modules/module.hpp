#pragma once

#include <subgrad/core/base/lifetime.hpp>
#include <subgrad/io/named_tensors.hpp>

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace subgrad {

class Parts;

namespace detail {
class PartList;
struct HookBody;
}  // namespace detail

/// A hook on a module. The hook stays when this goes, until `remove` takes it off the module and off all its copies.
class ForwardHookHandle {
 public:
  void remove() const;

 private:
  friend class Module;

  std::weak_ptr<detail::HookBody> body_;
};

/// The base of every layer and model. Derive from it, hold layers and tensors as ordinary members, list them in
/// `name_parts`, and write the forward pass as `operator() const`.
///
/// Nothing is registered, so a module may be moved and kept in containers. Like a `Tensor`, a copy shares its elements
/// with the original, and `clone` gives one that does not. The mode, training or eval, is each copy's own.
class Module {
 public:
  virtual ~Module() = default;

  /// For an optimizer: the parameters of this module and of all inside it, frozen ones too, and tied ones once.
  std::vector<Tensor> parameters() const { return named_parameters().tensors(); }
  /// The same, under dotted names such as `blocks.0.norm.weight`.
  NamedTensors named_parameters() const;
  NamedTensors named_buffers() const;
  /// The number of elements in `parameters()`.
  int64_t parameter_count() const;

  /// PyTorch's `state_dict`: handles to the parameters and buffers, a tied one under each of its names.
  NamedTensors state() const;
  /// Overwrites `state()` by name, in place. One `ValueError` lists every missing, extra and misshapen name, and then
  /// nothing has changed.
  LoadReport load(const NamedTensors& values, const LoadOptions& options = {});

  /// Sets the mode of this module and of all inside it. A new module is in training.
  void train(bool on = true);
  void eval() { train(false); }
  bool training() const { return training_; }

  /// `sg::freeze` or `sg::unfreeze` on each parameter, so also on whatever is tied to one. The mode stays as it is.
  void freeze();
  void unfreeze();
  void clear_grad() const;

  /// Calls `hook` before each forward pass, with the first input. Rebinding `x` replaces that input. Hooks run in the
  /// order in which they were added. A module of your own runs them if its `operator()` goes through `hooked`.
  ForwardHookHandle before_forward(std::function<void(Tensor& x)> hook);
  /// Likewise after each pass, with the first input and the first output. Rebinding `y` replaces that output.
  ForwardHookHandle after_forward(std::function<void(const Tensor& x, Tensor& y)> hook);

 protected:
  Module() = default;
  Module(const Module&) = default;
  Module(Module&&) = default;
  Module& operator=(const Module&) = default;
  Module& operator=(Module&&) = default;

  /// Gives each member to `parts` under its name, and does nothing else. One that is left out is neither trained nor
  /// saved.
  virtual void name_parts(Parts& parts) = 0;
  /// What the summary prints after the type, such as "784, 10". If it is empty, the module's own tensors are listed.
  virtual std::string settings() const { return {}; }

  /// `forward(x)`, between this module's hooks: `return hooked(x, [&](const Tensor& x) { return ...; });`.
  template <class F>
  Tensor hooked(const Tensor& x, const F& forward) const {
    note_call();
    return hooks_.empty() ? forward(x) : run_hooks(x, std::cref(forward));
  }

 private:
  friend class detail::PartList;

  /// Under a capture, makes the plan hold only while this module has the parts that it has now.
  void note_call() const;
  ForwardHookHandle add_hook(detail::HookBody body);
  Tensor run_hooks(Tensor x, const std::function<Tensor(const Tensor&)>& forward) const;

  bool training_ = true;
  std::vector<std::shared_ptr<detail::HookBody>> hooks_;
  detail::Lifetime lifetime_;
};

/// What a module names its members to. An undefined tensor, such as a bias that is turned off, is passed over.
class Parts {
 public:
  /// A tensor that is trained. It must come from `variable`.
  void parameter(std::string_view name, Tensor& tensor);
  /// A tensor that is saved but not trained.
  void buffer(std::string_view name, Tensor& tensor);
  /// A tensor that is neither, but that `clone`, `cast` and `to` must reach: PyTorch's buffer with `persistent=False`.
  void constant(std::string_view name, Tensor& tensor);

  /// A module, whose names get `name` and a dot before them, unless `name` is empty.
  void module(std::string_view name, Module& child);
  template <class M>
  void module(std::string_view name, std::optional<M>& child) {
    if (child) module(name, *child);
  }
  /// PyTorch's `ModuleList`: `name.0`, `name.1` and so on.
  template <class M>
  void module(std::string_view name, std::vector<M>& children) {
    for (size_t i = 0; i < children.size(); ++i) module(numbered(name, i), children[i]);
  }

 private:
  friend class detail::PartList;

  Parts(detail::PartList& list, size_t owner) : list_(list), owner_(owner) {}
  static std::string numbered(std::string_view name, size_t index);

  detail::PartList& list_;
  size_t owner_;
};

/// Prints the tree of modules, with the number of parameters in each.
std::ostream& operator<<(std::ostream& out, const Module& module);

namespace detail {

template <class M>
concept ModuleType = std::is_base_of_v<Module, M>;

/// Gives `copy` tensors of its own, the floating ones as `dtype` and all on `device`, if those are set.
void unshare(Module& copy, const Module& original, std::optional<DType> dtype,
             std::optional<Device> device = std::nullopt);

}  // namespace detail

/// A copy that shares nothing with `module`. What was tied or frozen in it still is; gradients are left behind.
template <detail::ModuleType M>
[[nodiscard]] M clone(const M& module) {
  M copy(module);
  detail::unshare(copy, module, std::nullopt);
  return copy;
}

/// A clone whose floating tensors are `dtype`.
template <detail::ModuleType M>
[[nodiscard]] M cast(const M& module, DType dtype) {
  M copy(module);
  detail::unshare(copy, module, dtype);
  return copy;
}

/// A clone whose tensors are on `device`: `model = to(model, gpu)`. Make the optimizer afterwards.
template <detail::ModuleType M>
[[nodiscard]] M to(const M& module, Device device) {
  M copy(module);
  detail::unshare(copy, module, std::nullopt, device);
  return copy;
}

}  // namespace subgrad
