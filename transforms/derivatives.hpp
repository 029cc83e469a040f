#pragma once

// Derivatives of a function at a point. `f` returns one tensor, and takes a `const Tensor&` if the point is a tensor,
// and else a vector of tensors or each one by one. The point need not be tracked, and no variable collects anything.

#include <subgrad/autograd/list_function.hpp>
#include <subgrad/core/tensor.hpp>

#include <concepts>
#include <functional>
#include <vector>

namespace subgrad {

struct TransformOptions {
  /// Makes the results differentiable, for a tracked point and for what `f` captures. Otherwise they are untracked.
  /// It is implied inside the function of another transform.
  bool create_graph = false;
};

/// The value of a function with a derivative of it: `auto [loss, gradient] = value_and_grad(f, x)`.
template <class Derivative>
struct ValueAnd {
  Tensor value;
  Derivative derivative;
};

namespace detail {

/// Unlike `std::function`, it does not try a generic lambda's body while the overload is still being chosen.
struct FunctionOfList {
  template <class F>
  FunctionOfList(F f) : call(list_function("a transform", std::move(f))) {
    static_assert(returns_one_tensor<F>(), "the function must return one tensor");
  }

  ListFunction call;
};

template <class F>
FunctionOfList of_first(F& f) {
  return [&f](const std::vector<Tensor>& inputs) { return f(inputs[0]); };
}

inline ValueAnd<Tensor> first_of(const ValueAnd<std::vector<Tensor>>& all) { return {all.value, all.derivative[0]}; }

}  // namespace detail

/// The value of `f`, which must have one element, and its gradient for each input.
ValueAnd<std::vector<Tensor>> value_and_grad(const detail::FunctionOfList& f, const std::vector<Tensor>& inputs,
                                             const TransformOptions& options = {});
/// Reverse mode: `cotangent`, in the shape of the value, times the Jacobian for each input.
ValueAnd<std::vector<Tensor>> vjp(const detail::FunctionOfList& f, const std::vector<Tensor>& inputs,
                                  const Tensor& cotangent, const TransformOptions& options = {});
/// Forward mode: how the value changes along `tangents`, one in the shape of each input. Ties count as in reverse mode.
ValueAnd<Tensor> jvp(const detail::FunctionOfList& f, const std::vector<Tensor>& inputs,
                     const std::vector<Tensor>& tangents, const TransformOptions& options = {});
/// The Hessian of `f`, whose value must have one element, times `vectors`, one in the shape of each input.
ValueAnd<std::vector<Tensor>> hvp(const detail::FunctionOfList& f, const std::vector<Tensor>& inputs,
                                  const std::vector<Tensor>& vectors, const TransformOptions& options = {});
/// For each input, a tensor with the axes of the value and then those of that input. It batches a sweep for each
/// element of the value, or for each element of the inputs if those are fewer than half as many.
std::vector<Tensor> jacobian(const detail::FunctionOfList& f, const std::vector<Tensor>& inputs,
                             const TransformOptions& options = {});
/// Block `[i][j]` has the axes of input i and then those of input j. The value must have one element.
std::vector<std::vector<Tensor>> hessian(const detail::FunctionOfList& f, const std::vector<Tensor>& inputs,
                                         const TransformOptions& options = {});

// The same for a function of one tensor.

template <class F, std::same_as<Tensor> T>
ValueAnd<Tensor> value_and_grad(F f, const T& x, const TransformOptions& options = {}) {
  return detail::first_of(value_and_grad(detail::of_first(f), {x}, options));
}
template <class F, std::same_as<Tensor> T>
ValueAnd<Tensor> vjp(F f, const T& x, const Tensor& cotangent, const TransformOptions& options = {}) {
  return detail::first_of(vjp(detail::of_first(f), {x}, cotangent, options));
}
template <class F, std::same_as<Tensor> T>
ValueAnd<Tensor> jvp(F f, const T& x, const Tensor& tangent, const TransformOptions& options = {}) {
  return jvp(detail::of_first(f), {x}, {tangent}, options);
}
template <class F, std::same_as<Tensor> T>
ValueAnd<Tensor> hvp(F f, const T& x, const Tensor& vector, const TransformOptions& options = {}) {
  return detail::first_of(hvp(detail::of_first(f), {x}, {vector}, options));
}
template <class F, std::same_as<Tensor> T>
Tensor jacobian(F f, const T& x, const TransformOptions& options = {}) {
  return jacobian(detail::of_first(f), {x}, options)[0];
}
template <class F, std::same_as<Tensor> T>
Tensor hessian(F f, const T& x, const TransformOptions& options = {}) {
  return hessian(detail::of_first(f), {x}, options)[0][0];
}

}  // namespace subgrad
