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

Graph trace_function(const ListFunction& function, const NamedTensors& inputs, const TraceOptions& options);

}  // namespace detail

/// The graph of the ops that `f` runs on the example `inputs`, whose names, dtypes and shapes it takes. `f` is a module
/// or a function, takes the tensors one by one or as a vector, and returns a tensor or a vector. The variables that it
/// uses are the graph's parameters. What a graph could not repeat, such as reading a traced value, is a `ValueError`.
template <class F>
Graph trace(F&& f, const NamedTensors& inputs = {}, TraceOptions options = {}) {
  if constexpr (requires { NamedTensors(f.state()); }) {
    if (options.names.empty()) options.names = f.state();
  }
  return detail::trace_function(detail::list_function("trace", std::ref(f)), inputs, options);
}

/// Calls the op of that name, with attributes whose values are in tensors: `call_op("reshape", {x}, {}, {{"shape",
/// s}})`. In a trace they follow the feeds, where a size read in C++ would be a constant.
std::vector<Tensor> call_op(std::string_view op, const std::vector<Tensor>& inputs, const Attrs& attrs = {},
                            const NamedTensors& linked_attrs = {});

}  // namespace subgrad
