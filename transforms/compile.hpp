#pragma once

// Runs a function of tensors as a plan of fused kernels; see docs/compile.md.

#include <subgrad/autograd/list_function.hpp>
#include <subgrad/core/tensor.hpp>

#include <concepts>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace subgrad {

struct CompileOptions {
  /// How many plans are kept. The one that has gone unused for longest makes room.
  int64_t max_plans = 16;
  /// Runs each call both as a plan and eagerly, throws if they differ by more than rounding, and keeps the eager run.
  bool check = false;
  /// If not, each call runs the function as it is. So a flag can turn compiling off.
  bool enabled = true;
};

/// What a plan does in one call. The backward pass of a tracked result counts too.
struct PlanReport {
  struct Work {
    int64_t launches = 0;
    /// What those read and write.
    int64_t bytes = 0;
  };

  Work eager;
  Work planned;
  /// The memory that the plan keeps for the values between its steps, until another plan of the function runs.
  int64_t held_bytes = 0;
  /// A line for each step, with what was fused into it and why no more.
  std::vector<std::string> steps;
  /// Why the call ran eagerly, or why its plan served only once. It is empty for a plan that is kept.
  std::string remark;
};

std::ostream& operator<<(std::ostream& out, const PlanReport& report);

namespace detail {

class PlanCache;

/// What a compiled function has, whatever its type. Copies share their plans.
class CompiledFunction {
 public:
  /// Calls the function, of which it knows the type, with the inputs in the form that the user has given them.
  using Caller = std::vector<Tensor> (*)(void* f, const std::vector<Tensor>& inputs);

  CompiledFunction(std::shared_ptr<void> f, const CompileOptions& options);

  /// That of the last call. Before the first it is a `ValueError`.
  PlanReport plan() const;
  /// How often the function has been captured.
  int64_t captures() const;
  /// Drops all plans, so that the next call sees the C++ values that the function captures as they are then.
  void reset() const;

 protected:
  std::vector<Tensor> run(Caller caller, const std::vector<Tensor>& inputs) const;

 private:
  std::shared_ptr<PlanCache> cache_;
};

}  // namespace detail

/// What `compile` returns. It is called as the function is, by one thread at a time; others wait.
template <class F>
class Compiled : public detail::CompiledFunction {
 public:
  Compiled(F f, const CompileOptions& options) : CompiledFunction(std::make_shared<F>(std::move(f)), options) {}

  template <std::same_as<Tensor>... Inputs>
  requires std::is_invocable_v<F&, const Inputs&...>
  auto operator()(const Inputs&... inputs) const {
    return as<std::invoke_result_t<F&, const Inputs&...>>(
        run(spreading(std::index_sequence_for<Inputs...>()), {inputs...}));
  }
  template <std::same_as<std::vector<Tensor>> List = std::vector<Tensor>>
  requires std::is_invocable_v<F&, const List&>
  auto operator()(const List& inputs) const {
    return as<std::invoke_result_t<F&, const List&>>(run(call<List>, inputs));
  }

 private:
  template <class... Inputs>
  static std::vector<Tensor> call(void* f, const Inputs&... inputs) {
    if constexpr (std::is_void_v<std::invoke_result_t<F&, const Inputs&...>>) {
      (*static_cast<F*>(f))(inputs...);
      return {};
    } else {
      return detail::as_list((*static_cast<F*>(f))(inputs...));
    }
  }
  template <size_t... I>
  static Caller spreading(std::index_sequence<I...> /*places*/) {
    return [](void* f, [[maybe_unused]] const std::vector<Tensor>& inputs) { return call(f, inputs[I]...); };
  }
  template <class Result>
  static auto as([[maybe_unused]] std::vector<Tensor> results) {
    if constexpr (std::is_convertible_v<Result, Tensor>) {
      return Tensor(std::move(results.front()));
    } else if constexpr (!std::is_void_v<Result>) {
      return results;
    }
  }
};

/// `f`, run as a plan: its kernels are captured at the first call with each kind of input, fused, and then replayed.
/// `f` takes tensors one by one or as a vector, and returns a tensor, a vector of them or nothing. It may call
/// `backward` and an optimizer, but may not read a tensor on the host. Its C++ code runs only in a capture, so the
/// numbers that it captures are fixed then.
template <class F>
Compiled<F> compile(F f, const CompileOptions& options = {}) {
  return {std::move(f), options};
}

}  // namespace subgrad
