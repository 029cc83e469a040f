#pragma once

#include <subgrad/autograd/list_function.hpp>
#include <subgrad/core/tensor.hpp>

#include <concepts>
#include <memory>
#include <string>
#include <vector>

namespace subgrad {
namespace detail {

class Backward;
struct CustomCall;

}  // namespace detail

/// What the backward function of a `CustomOp` is given. It is valid only during that call.
class CustomBackward {
 public:
  CustomBackward(const detail::Backward& backward, detail::CustomCall& call) : backward_(backward), call_(call) {}

  /// The gradient of an output, in its shape and dtype and with any strides; zeros if none arrived.
  Tensor grad(size_t output = 0) const;
  Tensor input(size_t index = 0) const;
  Tensor output(size_t index = 0) const;
  /// Whether this sweep needs an input's gradient. One that it does not need may be returned undefined.
  bool wants(size_t input) const;

 private:
  const detail::Backward& backward_;
  detail::CustomCall& call_;
};

struct CustomOpOptions {
  /// Makes every second derivative an `AutogradError`. Set it if the backward uses a value that depends on the inputs
  /// but is neither an input nor an output, such as one that the forward left in a captured variable.
  bool once_differentiable = false;
};

/// An op with a derivative of your own. Copies share the two functions.
class CustomOp {
 public:
  /// `forward` takes the inputs, untracked, as a vector or one by one, and `backward` a `const CustomBackward&`.
  /// Each returns a tensor or a vector of them: the outputs, and a gradient for each input, undefined for zeros.
  template <class Forward, class Backward>
  CustomOp(std::string name, Forward forward, Backward backward, const CustomOpOptions& options = {})
      : definition_(define(
            std::move(name), detail::list_function("CustomOp", std::move(forward)),
            [f = std::move(backward)](const CustomBackward& b) mutable { return detail::as_list(f(b)); }, options)) {}

  /// All the outputs.
  std::vector<Tensor> call(const std::vector<Tensor>& inputs) const;
  /// The first output. The others may be values that only `backward` needs.
  template <std::same_as<Tensor>... Tensors>
  Tensor operator()(const Tensors&... inputs) const {
    return call({inputs...}).front();
  }

 private:
  struct Definition;
  using BackwardFunction = std::function<std::vector<Tensor>(const CustomBackward&)>;
  static std::shared_ptr<const Definition> define(std::string name, detail::ListFunction forward,
                                                  BackwardFunction backward, const CustomOpOptions& options);

  std::shared_ptr<const Definition> definition_;
};

}  // namespace subgrad
