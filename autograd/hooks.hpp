#pragma once

#include <subgrad/core/tensor.hpp>

#include <functional>
#include <memory>
#include <type_traits>

namespace subgrad {
namespace detail {

struct Hook;
struct HookList;

}  // namespace detail

/// Removes a hook. A hook whose handle is dropped stays for as long as its tensor's history does.
class HookHandle {
 public:
  HookHandle() = default;
  HookHandle(std::weak_ptr<detail::HookList> list, std::weak_ptr<const detail::Hook> hook)
      : list_(std::move(list)), hook_(std::move(hook)) {}

  /// Does nothing if the hook is gone already.
  void remove() const;

 private:
  std::weak_ptr<detail::HookList> list_;
  std::weak_ptr<const detail::Hook> hook_;
};

namespace detail {

HookHandle add_gradient_hook(const Tensor& x, std::function<Tensor(const Tensor&)> hook);

}  // namespace detail

/// Calls `hook(gradient)` in each sweep, once the whole gradient of the tracked tensor `x` is in. If it returns a
/// defined tensor, that flows on instead. It must not write to the gradient, and one that captures `x` is never freed.
template <class F>
HookHandle on_grad(const Tensor& x, F hook) {
  if constexpr (std::is_void_v<std::invoke_result_t<F&, const Tensor&>>) {
    return detail::add_gradient_hook(x, [hook = std::move(hook)](const Tensor& gradient) mutable {
      hook(gradient);
      return Tensor();
    });
  } else {
    return detail::add_gradient_hook(x, std::move(hook));
  }
}

/// Calls `hook(x.grad())` during each `backward`, as soon as the variable `x` has collected all that this sweep sends.
HookHandle on_grad_collected(const Tensor& x, std::function<void(const Tensor&)> hook);

/// From inside a hook or a custom backward: calls `f` once the running sweep has finished, unless it fails.
void after_sweep(std::function<void()> f);

/// Makes the intermediate result `x` collect its gradient as a variable does, so that `x.grad()` gives it.
void keep_grad(const Tensor& x);

}  // namespace subgrad
