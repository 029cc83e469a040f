#pragma once

// From ordinary code to a `Graph`; see docs/graphs.md.

#include <subgrad/autograd/list_function.hpp>
#include <subgrad/graph/graph.hpp>

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace subgrad {

/// An axis of a traced input that may be fed any size. Free axes of one `name` must be fed the same size.
struct FreeAxis {
  std::string input;
  int64_t axis;
  std::string name = {};
};

struct TraceOptions {
  std::vector<FreeAxis> free_axes = {};
  /// Names for the results. Without them one result is `output`, and several are `output_0`, `output_1` and so on.
  std::vector<std::string> outputs = {};
  /// Names for the variables and constants that the function uses. A module gives its own.
  NamedTensors names = {};
};

namespace detail {

Graph trace_function(const ListFunction<std::vector<Tensor>>& function, const NamedTensors& inputs,
                     const TraceOptions& options);

[[noreturn]] void fail_trace_arity(size_t inputs);

/// Calls `f` with each of `inputs` as an argument of its own. `given` are the first of them.
template <class F, class... Given>
std::vector<Tensor> call_spread(F& f, const std::vector<Tensor>& inputs, const Given&... given) {
  constexpr size_t count = sizeof...(given);
  constexpr size_t most_arguments = 8;
  if constexpr (std::is_invocable_v<F&, const Given&...>) {
    if (count == inputs.size()) return as_list(f(given...));
  }
  if constexpr (count < most_arguments) {
    if (count < inputs.size()) return call_spread(f, inputs, given..., inputs[count]);
  }
  fail_trace_arity(inputs.size());
}

}  // namespace detail

/// The graph of the ops that `f` runs on the example `inputs`, whose names, dtypes and shapes it takes. `f` is a module
/// or a function, takes the tensors one by one or as a vector, and returns a tensor or a vector. The variables that it
/// uses are the graph's parameters. What a graph could not repeat, such as reading a traced value, is a `ValueError`.
template <class F>
Graph trace(F&& f, const NamedTensors& inputs = {}, TraceOptions options = {}) {
  if constexpr (requires { NamedTensors(f.state()); }) {
    if (options.names.empty()) options.names = f.state();
  }
  const auto call = [&](const std::vector<Tensor>& arguments) {
    if constexpr (std::is_invocable_v<F&, const std::vector<Tensor>&>) {
      return detail::as_list(f(arguments));
    } else {
      return detail::call_spread(f, arguments);
    }
  };
  return detail::trace_function(call, inputs, options);
}

/// Calls the op of that name, with attributes whose values are in tensors: `call_op("reshape", {x}, {}, {{"shape",
/// s}})`. In a trace they follow the feeds, where a size read in C++ would be a constant.
std::vector<Tensor> call_op(std::string_view op, const std::vector<Tensor>& inputs, const Attrs& attrs = {},
                            const NamedTensors& linked_attrs = {});

}  // namespace subgrad
