#pragma once

// Checks gradients against differences, at kinks too, and in float64 where it can; see docs/gradcheck.md.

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
  /// Whether sliced, flipped and transposed inputs and upstream gradients are tried too, and broadcast gradients.
  bool try_strides = true;
};

namespace detail {

/// Any callable that `gradcheck` takes, as a function from a list to a list.
struct CheckedFunction {
  ListFunction call;
  /// Whether it ignores the list, having captured the inputs.
  bool captures = false;
};

/// Whether `F` takes no tensors in any form. The forms are tried in the order of `list_function`.
template <class Passed, class F>
constexpr bool takes_nothing = std::conjunction_v<
    std::negation<std::conjunction<std::is_same<Passed, Tensor>, std::is_invocable<F&, const Tensor&>>>,
    std::negation<std::is_invocable<F&, const std::vector<Tensor>&>>, std::is_invocable<F&>>;

template <class Passed, class F>
CheckedFunction checked_function(F& f) {
  if constexpr (takes_nothing<Passed, F>) {
    return {[&f](const std::vector<Tensor>& /*inputs*/) { return as_list(f()); }, true};
  } else {
    return {list_function<Passed>("gradcheck", std::ref(f))};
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
