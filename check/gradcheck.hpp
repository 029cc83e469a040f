#pragma once

// Checks gradients against differences in float64, at kinks too; see docs/gradcheck.md.

#include <subgrad/autograd/list_function.hpp>
#include <subgrad/check/gradcheck_report.hpp>
#include <subgrad/core/tensor.hpp>

#include <concepts>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace subgrad {

struct GradcheckOptions {
  /// Seeds the directions and the upstream gradients. The same seed gives the same report.
  uint64_t seed = 0;
  /// The error that is let through, as a share of the norm of a row of the Jacobian. From 1e-6 to 1e-2.
  double tolerance = 1e-4;
  /// Scales the work that may go into kinks before the verdict is `budget_spent`.
  double effort = 1;
  /// What the report calls the inputs and the outputs, in place of their positions.
  std::vector<std::string> input_names = {};
  std::vector<std::string> output_names = {};
};

namespace detail {

/// Any callable that `gradcheck` takes, as a function from a list to a list.
struct CheckedFunction {
  ListFunction<std::vector<Tensor>> call;
  /// Whether it ignores the list, having captured the inputs.
  bool captures = false;
};

void check_arity(size_t parameters, size_t inputs);

/// For a callable with a parameter for each input.
template <class F, size_t... I>
CheckedFunction spread(F& f, std::index_sequence<I...> /*parameters*/) {
  constexpr size_t count = sizeof...(I);
  if constexpr (std::is_invocable_v<F&, decltype(static_cast<void>(I), std::declval<const Tensor&>())...>) {
    return {[&f](const std::vector<Tensor>& inputs) {
              if constexpr (count > 0) check_arity(count, inputs.size());
              return as_list(f(inputs[I]...));
            },
            count == 0};
  } else {
    static_assert(count < 8, "the function must take a std::vector<Tensor>, a Tensor for each input, or nothing");
    if constexpr (count < 8) return spread(f, std::make_index_sequence<count + 1>());
  }
}

/// A generic lambda fits either form, so `Given`, the type in which the inputs came, is tried first.
template <class Given, class F>
CheckedFunction checked_function(F& f) {
  if constexpr (std::conjunction_v<std::is_same<Given, Tensor>, std::is_invocable<F&, const Tensor&>>) {
    return spread(f, std::index_sequence<0>());
  } else if constexpr (std::is_invocable_v<F&, const std::vector<Tensor>&>) {
    return {[&f](const std::vector<Tensor>& inputs) { return as_list(f(inputs)); }};
  } else {
    return spread(f, std::index_sequence<>());
  }
}

GradcheckReport check_first_order(const CheckedFunction& f, const std::vector<Tensor>& inputs,
                                  const GradcheckOptions& options);
GradcheckReport check_second_order(const CheckedFunction& f, const std::vector<Tensor>& inputs,
                                   const GradcheckOptions& options);

}  // namespace detail

/// Checks the gradient of `f` for its floating inputs; the others are passed through. `f` returns a tensor or a vector
/// of them, and takes a `std::vector<Tensor>` or a tensor for each input. If it takes nothing, the inputs are variables
/// that it has captured, such as a model's parameters; frozen ones are held constant. No input, gradient or random
/// stream is changed.
template <class F>
[[nodiscard]] GradcheckReport gradcheck(F&& f, const std::vector<Tensor>& inputs,
                                        const GradcheckOptions& options = {}) {
  return detail::check_first_order(detail::checked_function<std::vector<Tensor>>(f), inputs, options);
}
template <class F, std::same_as<Tensor> T>
[[nodiscard]] GradcheckReport gradcheck(F&& f, const T& input, const GradcheckOptions& options = {}) {
  return detail::check_first_order(detail::checked_function<Tensor>(f), {input}, options);
}

/// Checks the gradient that `create_graph` gives, and then its own gradient, for the inputs and the upstream gradient.
/// Where the first gradient jumps, as at most kinks, there is no second and the verdict is `jump`.
template <class F>
[[nodiscard]] GradcheckReport gradgradcheck(F&& f, const std::vector<Tensor>& inputs,
                                            const GradcheckOptions& options = {}) {
  return detail::check_second_order(detail::checked_function<std::vector<Tensor>>(f), inputs, options);
}
template <class F, std::same_as<Tensor> T>
[[nodiscard]] GradcheckReport gradgradcheck(F&& f, const T& input, const GradcheckOptions& options = {}) {
  return detail::check_second_order(detail::checked_function<Tensor>(f), {input}, options);
}

}  // namespace subgrad
