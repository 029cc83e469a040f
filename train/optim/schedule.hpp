#pragma once

#include <cstdint>
#include <functional>

namespace subgrad {

/// The factor on a learning rate at each step, counted from 0. It has no state: give it to `Optimizer::set_schedule`.
class Schedule {
 public:
  /// 1 at every step.
  Schedule();
  explicit Schedule(std::function<double(int64_t step)> factor);

  /// A factor that is negative or not finite is a `ValueError`.
  double operator()(int64_t step) const;

  /// This schedule for `steps` steps, and then `next` from its own step 0.
  Schedule until(int64_t steps, const Schedule& next) const;
  /// This schedule's first `steps` steps, over and over.
  Schedule restarting_every(int64_t steps) const;

 private:
  std::function<double(int64_t)> factor_;
};

/// Both factors at once.
Schedule operator*(const Schedule& a, const Schedule& b);

/// From 1, multiplied by `gamma` after every `steps` steps.
Schedule step_schedule(int64_t steps, double gamma = 0.1);
/// Half a cosine wave from 1 down to `last`, which it reaches at step `steps` and then keeps.
Schedule cosine_schedule(int64_t steps, double last = 0);
/// A straight line from `first` to `last`, which it reaches at step `steps` and then keeps.
Schedule linear_schedule(int64_t steps, double first, double last = 1);
/// Rises evenly from 1 / (`steps` + 1) towards 1 for `steps` steps, and then follows `next` from its own step 0.
Schedule warmup_schedule(int64_t steps, const Schedule& next = {});

}  // namespace subgrad
