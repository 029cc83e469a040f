#include <subgrad/check/engines/faults.hpp>
#include <subgrad/check/judge/judge.hpp>
#include <subgrad/check/judge/reference.hpp>
#include <subgrad/check/shrink/failure_tests.hpp>
#include <subgrad/core/base/stopwatch.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

/// While a hang that is asked for by name is shrunk, a try counts as one after this long, or after ten times the
/// slowest that was answered.
constexpr double least_hang_seconds = 0.5;

/// A case of one step then expects what float64 gives, rounded.
void expect_exact(HeldCase& test, const Evaluation& run) {
  const Step& step = test.steps[0];
  if (test.steps.size() > 1 || step.op == grad_step) return;
  const Reference reference(call_in(test, run, 0));
  const auto replace = [](TensorsByName& expected, const std::vector<std::string>& names, const Tensors& exact) {
    for (size_t i = 0; i < names.size(); ++i) {
      if (!expected.contains(names[i]) || !is_float_tensor(exact[i]) || std::ranges::count(names, names[i]) > 1)
        continue;
      expected[names[i]] = copy_of(exact[i], expected[names[i]].dtype());
    }
  };
  if (rounding_of(step_op(step.op)) != Rounding::none) replace(test.expected, step.outputs, reference.exact().results);
  replace(test.expected_grads, step.inputs, reference.exact().gradients);
}

/// The loosest tolerance under which the answer differs from what is expected, unless it does under the case's own.
Tolerance telling_tolerance(const HeldCase& test, const Answer& answer) {
  const auto differs = [&](const Tolerance& tolerance) {
    const auto any_in = [&](const TensorsByName& given, const TensorsByName& expected) {
      return std::ranges::any_of(given, [&](const auto& entry) {
        return !compare(entry.second, expected.at(entry.first), tolerance).matches();
      });
    };
    return any_in(answer.values, test.expected) || any_in(answer.gradients, test.expected_grads);
  };
  if (!answer.ok() || differs(test.tolerance)) return test.tolerance;
  for (double rtol = 1e-2; rtol > 1e-17; rtol /= 10) {
    if (differs({.rtol = rtol, .atol = 0})) return {.rtol = rtol, .atol = 0};
  }
  return {.exact = true};
}

class EngineTest {
 public:
  EngineTest(Engine& engine, const JudgeOptions& judging, std::string name)
      : engine_(engine), judging_(judging), name_(std::move(name)), is_hang_(name_.ends_with(": hang")) {}

  std::optional<Finding> operator()(const HeldCase& test, const Evaluation& run) try {
    if (!run.error.empty()) return std::nullopt;
    const ScopedValue<double> wait(longest_wait, is_hang_ ? std::max(least_hang_seconds, 10 * slowest_) : INFINITY);
    const Stopwatch clock;
    const Answer answer = ask(engine_, test, run, final_results(test.steps));
    // The first answer after a hang includes a new start.
    if (std::exchange(is_running_, answer.status != Answer::Status::fault) && is_running_)
      slowest_ = std::max(slowest_, clock.seconds());
    for (const Remark& remark : judge(engine_, test, run, answer).remarks) {
      if (name_.empty() ? !result_of(remark, judging_).failed() : remark.name() != name_) continue;
      if (remark.weight == Remark::Weight::unchecked) continue;
      name_ = remark.name();
      HeldCase reproducer = test;
      expect_exact(reproducer, run);
      reproducer.tolerance = telling_tolerance(reproducer, answer);
      return Finding{name_, remark.place, text("fails on ", label_of(engine_.info()), ": ", remark.message),
                     std::move(reproducer)};
    }
    return std::nullopt;
  } catch (const Interrupted&) {
    if (name_.empty()) throw;
    return std::nullopt;
  }

 private:
  Engine& engine_;
  JudgeOptions judging_;
  std::string name_;
  bool is_hang_;
  bool is_running_ = false;
  double slowest_ = 0;
};

}  // namespace

FailureTest engine_test(Engine& engine, const JudgeOptions& judging, std::string name) {
  return EngineTest(engine, judging, std::move(name));
}

}  // namespace subgrad::detail
