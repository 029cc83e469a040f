#include <subgrad/train/optim/schedule.hpp>
#include <subgrad/train/settings.hpp>

#include <numbers>

namespace subgrad {
namespace {

using detail::SettingsOf;

/// From 0 to 1. A span of no steps is over at once.
double share_done(int64_t step, int64_t steps) { return step >= steps ? 1 : static_cast<double>(step) / steps; }

}  // namespace

Schedule::Schedule() : factor_([](int64_t) { return 1.0; }) {}

Schedule::Schedule(std::function<double(int64_t)> factor) : factor_(std::move(factor)) {
  if (!factor_) SettingsOf("Schedule").refuse("the function is empty");
}

double Schedule::operator()(int64_t step) const {
  const SettingsOf check("Schedule");
  check.at_least("step", step, 0);
  const double factor = factor_(step);
  if (!std::isfinite(factor) || factor < 0) {
    check.refuse("the factor at step ", step, " is ", factor, "; it must be finite and 0 or more");
  }
  return factor;
}

Schedule Schedule::until(int64_t steps, const Schedule& next) const {
  SettingsOf("Schedule::until").at_least("steps", steps, 0);
  return Schedule([=, first = *this](int64_t step) { return step < steps ? first(step) : next(step - steps); });
}

Schedule Schedule::restarting_every(int64_t steps) const {
  SettingsOf("Schedule::restarting_every").at_least("steps", steps, 1);
  return Schedule([=, cycle = *this](int64_t step) { return cycle(step % steps); });
}

Schedule operator*(const Schedule& a, const Schedule& b) {
  return Schedule([=](int64_t step) { return a(step) * b(step); });
}

Schedule step_schedule(int64_t steps, double gamma) {
  const SettingsOf check("step_schedule");
  check.at_least("steps", steps, 1);
  check.not_negative("gamma", gamma);
  return Schedule([=](int64_t step) { return std::pow(gamma, step / steps); });
}

Schedule cosine_schedule(int64_t steps, double last) {
  const SettingsOf check("cosine_schedule");
  check.at_least("steps", steps, 0);
  check.not_negative("last", last);
  return Schedule([=](int64_t step) {
    return std::lerp(last, 1.0, (1 + std::cos(std::numbers::pi * share_done(step, steps))) / 2);
  });
}

Schedule linear_schedule(int64_t steps, double first, double last) {
  const SettingsOf check("linear_schedule");
  check.at_least("steps", steps, 0);
  check.not_negative("first", first);
  check.not_negative("last", last);
  return Schedule([=](int64_t step) { return std::lerp(first, last, share_done(step, steps)); });
}

Schedule warmup_schedule(int64_t steps, const Schedule& next) {
  SettingsOf("warmup_schedule").at_least("steps", steps, 0);
  return linear_schedule(steps, 1 / (static_cast<double>(steps) + 1)).until(steps, next);
}

}  // namespace subgrad
