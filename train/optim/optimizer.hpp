#pragma once

#include <subgrad/core/tensor.hpp>
#include <subgrad/io/named_tensors.hpp>
#include <subgrad/train/optim/schedule.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace subgrad {
namespace detail {

class Method;
class StateReader;

}  // namespace detail

/// A setting that is left out is the one that the optimizer was made with.
struct GroupOptions {
  std::optional<double> learning_rate = std::nullopt;
  std::optional<double> weight_decay = std::nullopt;
};

/// What all optimizers do. The classes of optimizers.hpp add only a constructor, so an `Optimizer` can hold any of
/// them. Each parameter is a variable, or is untracked (frozen) and left alone. One that is listed twice is updated
/// once.
class Optimizer {
 public:
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;
  ~Optimizer();

  /// Updates in place each parameter that has collected a gradient. The gradients stay as they are.
  void step();
  /// The same if the one bool in `condition` holds, which a device decides without a wait: `step_if(isfinite(norm))`.
  /// A skipped step leaves the parameters and their statistics alone, but counts in `steps()` and the schedule.
  void step_if(const Tensor& condition);
  /// `step()` after `clear_grad()` and `closure`, which computes a loss, calls `backward()` and returns that loss.
  /// `LBFGS` has only this form, and calls `closure` many times. Returns the loss before the step, untracked.
  Tensor step(const std::function<Tensor()>& closure);
  /// Clears the gradient of every parameter. Without it, gradients add up from one step to the next.
  void clear_grad() const;
  /// The steps taken so far, which is also the place in the schedule.
  int64_t steps() const;

  /// Gives `parameters` settings of their own, whether or not the optimizer has them already. Returns the number of
  /// the new group; the constructor's is 0.
  int64_t add_group(const std::vector<Tensor>& parameters, const GroupOptions& options = {});
  /// Each parameter once, in the order in which they were first given.
  std::vector<Tensor> parameters() const;

  /// The rate of a group before the schedule's factor.
  double learning_rate(int64_t group = 0) const;
  /// Sets it for one group, or for all.
  void set_learning_rate(double rate, std::optional<int64_t> group = std::nullopt);
  /// Each step multiplies the rate of every group by `schedule(steps())`.
  void set_schedule(Schedule schedule);
  /// The rate that the next step will use.
  double scheduled_rate(int64_t group = 0) const;

  /// "SGD", "Adam", "AdamW", "RMSprop" or "LBFGS".
  const char* name() const;
  /// The step count, the rates and the running statistics. The statistics are shared, so later steps change them.
  NamedTensors state() const;
  /// Copies in the `state()` of a like optimizer. If it does not fit, a `ValueError` lists why, and nothing changes.
  void load_state(const NamedTensors& state);

 protected:
  Optimizer(const char* name, const std::vector<Tensor>& parameters, double learning_rate, double weight_decay,
            std::unique_ptr<detail::Method> method);

 private:
  friend class Checkpoint;
  struct Body;

  Body& body() const;
  /// Reads a state, and returns what puts it in place without fail.
  std::function<void()> prepare_load(detail::StateReader& reader);

  std::unique_ptr<Body> body_;
};

}  // namespace subgrad
