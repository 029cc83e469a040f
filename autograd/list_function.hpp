#pragma once

// The one way in which gradcheck, trace, checkpoint, the transforms and custom ops take a user's function of tensors.

#include <subgrad/core/tensor.hpp>

#include <functional>
#include <vector>

namespace subgrad::detail {

inline std::vector<Tensor> as_list(Tensor x) { return {std::move(x)}; }
inline std::vector<Tensor> as_list(std::vector<Tensor> list) { return list; }

using ListFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// The most tensors that a function may take one by one.
inline constexpr size_t most_arguments = 8;

/// The fewest tensors that `F` takes one by one, besides those `Given`; more than `most_arguments` if it takes none so.
template <class F, class... Given>
constexpr size_t fewest_arguments() {
  if constexpr (sizeof...(Given) > most_arguments || std::is_invocable_v<F&, const Given&...>) {
    return sizeof...(Given);
  } else {
    return fewest_arguments<F, Tensor, Given...>();
  }
}

/// Whether `F` returns a tensor, and not a vector of them, when it is given a list.
template <class F, class... Given>
constexpr bool returns_one_tensor() {
  if constexpr (std::is_invocable_v<F&, const std::vector<Tensor>&>) {
    return std::is_invocable_r_v<Tensor, F&, const std::vector<Tensor>&>;
  } else if constexpr (sizeof...(Given) >= fewest_arguments<F>()) {
    return std::is_invocable_r_v<Tensor, F&, const Given&...>;
  } else {
    return returns_one_tensor<F, Tensor, Given...>();
  }
}

[[noreturn]] void fail_arity(const char* caller, size_t parameters, size_t inputs);

/// Calls `f` with each of `inputs` as an argument of its own. `given` are the first of them.
template <class F, class... Given>
std::vector<Tensor> call_spread(const char* caller, F& f, const std::vector<Tensor>& inputs, const Given&... given) {
  constexpr size_t count = sizeof...(given);
  if constexpr (std::is_invocable_v<F&, const Given&...>) {
    if (count == inputs.size()) return as_list(f(given...));
  }
  if constexpr (count < most_arguments) {
    if (count < inputs.size()) return call_spread(caller, f, inputs, given..., inputs[count]);
  }
  fail_arity(caller, fewest_arguments<F>(), inputs.size());
}

/// `f` as a function from a list to a list. It takes a `std::vector<Tensor>` or the tensors one by one, and returns a
/// tensor or a vector. A generic lambda fits both forms, so it is given what the user passed, which is `Passed`.
template <class Passed = std::vector<Tensor>, class F>
ListFunction list_function([[maybe_unused]] const char* caller, F f) {
  return [=, f = std::move(f)](const std::vector<Tensor>& inputs) mutable {
    if constexpr (std::conjunction_v<std::is_same<Passed, Tensor>, std::is_invocable<F&, const Tensor&>>) {
      return as_list(f(inputs[0]));
    } else if constexpr (std::is_invocable_v<F&, const std::vector<Tensor>&>) {
      return as_list(f(inputs));
    } else {
      static_assert(fewest_arguments<F>() <= most_arguments,
                    "the function must take a std::vector<Tensor>, or a Tensor for each input");
      return call_spread(caller, f, inputs);
    }
  };
}

}  // namespace subgrad::detail
