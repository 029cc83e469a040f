#pragma once

// What tells one optimizer from another. `Optimizer` keeps the parameters, the groups and the schedule.

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/io/named_tensors.hpp>

#include <memory>
#include <span>

namespace subgrad::detail {

class StateReader;

struct GroupSettings {
  double learning_rate;
  double weight_decay;
};

struct Member {
  Tensor parameter;
  size_t group;
};

class Method {
 public:
  /// Gives each parameter its gradient at its present value, and returns the loss there.
  using Evaluate = FunctionRef<Tensor()>;

  virtual ~Method() = default;

  /// If so, `step` gets an `evaluate`, and the parameters are one vector in one group.
  virtual bool searches() const { return false; }
  /// Moves the parameters, under `NoGrad`. They have their gradients, and `loss` is what `evaluate` gave, if there is
  /// one. The rates of `groups` include the schedule.
  /// A method that does not search may get a bool `condition`, and then changes nothing unless it holds.
  virtual void step(std::span<const Member> members, std::span<const GroupSettings> groups, const Tensor& loss,
                    const Evaluate* evaluate, const Tensor& condition) = 0;

  virtual void save(NamedTensors& state) const = 0;
  /// A method with the settings of this one and the state that `save` wrote. It may take over the tensors of this one,
  /// which the writes of `reader` fill later, so it must not read its tensors yet.
  virtual std::unique_ptr<Method> restored(StateReader& reader, std::span<const Member> members) const = 0;
};

}  // namespace subgrad::detail
