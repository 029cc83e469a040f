#pragma once

#include <subgrad/autograd/list_function.hpp>
#include <subgrad/core/tensor.hpp>

#include <concepts>
#include <type_traits>
#include <vector>

namespace subgrad {
namespace detail {

inline thread_local constinit bool recomputing = false;

std::vector<Tensor> run_checkpointed(ListFunction f, const std::vector<Tensor>& inputs);

}  // namespace detail

/// `f(inputs)`, a tensor or a vector of them, without keeping the values that its ops save: backward calls `f` again,
/// with the same random numbers. So `f` is copied, and what it refers to must live and stay as it is until then.
template <class F>
auto checkpoint(F f, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs = detail::run_checkpointed(detail::list_function("checkpoint", std::move(f)), inputs);
  if constexpr (detail::returns_one_tensor<F>()) {
    return Tensor(std::move(outputs.front()));
  } else {
    return outputs;
  }
}

/// The same for a function of one tensor.
template <class F, std::same_as<Tensor> T>
auto checkpoint(F f, const T& x) {
  return checkpoint([f = std::move(f)](const std::vector<Tensor>& inputs) mutable { return f(inputs[0]); },
                    std::vector<Tensor>{x});
}

/// Whether this thread is in the second call of a checkpointed function, which can then skip its side effects.
bool is_recomputing();

}  // namespace subgrad
