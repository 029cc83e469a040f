#pragma once

// The one executor of steps. Its caller owns the values, and so decides which steps run and when a value is dropped.

#include <subgrad/autograd/engine/sweep.hpp>
#include <subgrad/graph/step.hpp>

#include <string>
#include <unordered_map>
#include <unordered_set>

namespace subgrad::detail {

using Values = std::unordered_map<std::string, Tensor>;

/// The name of every op that a step can run, but for the control steps of graphs.
std::vector<std::string_view> step_op_names();

/// The row of that name. If there is none, a `ValueError` suggests the nearest.
const OpRow& step_op(std::string_view name);

/// A call of an op some of whose attributes are the values of tensors.
struct LinkedCall {
  const OpRow& row;
  /// The tensors, by the name of the attribute.
  std::vector<std::pair<std::string, Tensor>> links;

  Outputs run(Inputs inputs, Attrs attrs) const;

  /// The one that is running, from which a tracer learns where the attributes of the call that it sees came from.
  static inline thread_local constinit const LinkedCall* running = nullptr;
};

/// Runs the step on `values` and adds its outputs to them. If it throws, `values` is as it was.
void run_step(const Step& step, Values& values);

/// The value that the attribute `name` takes when it is linked to `x`.
AttrValue attr_from(const OpRow& row, const std::string& name, const Tensor& x);

/// `result` with its upstream gradient, or with ones if that is undefined. A result that is not floating is an
/// `AutogradError`, and a gradient of another shape a `ShapeError`.
Seed seed_of(const Tensor& result, const Tensor& gradient);

/// Drops the steps that do not lead to one of `names`, and returns `names` with all that the other steps read.
std::unordered_set<std::string> keep_needed(std::vector<Step>& steps, std::unordered_set<std::string> names);

}  // namespace subgrad::detail
