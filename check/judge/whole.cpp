#include <subgrad/check/fuzz/draw.hpp>
#include <subgrad/check/judge/op_traits.hpp>
#include <subgrad/check/judge/whole.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

/// Programs with larger values are left to the judge of steps, since fusing may rightly move an overflow.
constexpr double most_magnitude = 1e4;
constexpr int noisy_runs = 6;

/// Runs the program in float64, with an error of `share` times its size added to each input and each result that
/// rounds.
Evaluation with_noise(HeldCase test, double share, Draw& draw) {
  const auto shake = [&](Tensor& x) {
    if (is_floating(x.dtype())) x = x + draw.tensor(x.shape(), DType::float64, Fill::noise) * (share * magnitude(x));
  };
  for (auto& [name, x] : test.inputs) shake(x);
  const auto runner = [&](const Step& step, Values& values) {
    run_step(step, values);
    if (rounding_of(step_op(step.op)) == Rounding::none && step.op != "cast") return;
    for (const std::string& name : step.outputs) shake(values.at(name));
  };
  return evaluate_in_budget(test, {.in_float64 = true, .keeps_flows = false, .runner = runner});
}

}  // namespace

std::optional<Remark> judge_whole(const HeldCase& test, const Evaluation& own, const Answer& answer,
                                  const Answer& traced) {
  double epsilon = epsilon_of(DType::float64);
  double size = 0;
  double largest_integer = 0;
  bool is_tame = true;
  const auto take_in = [&](const Tensor& x) {
    if (!is_floating(x.dtype())) {
      largest_integer = std::max(largest_integer, magnitude(x));
      return;
    }
    epsilon = std::max(epsilon, epsilon_of(x.dtype()));
    size = std::max(size, magnitude(x));
    is_tame = is_tame && size <= most_magnitude && all(isfinite(x)).item<bool>();
  };
  for (const auto& [name, x] : own.values) take_in(x);
  for (const auto& [name, x] : own.gradients) take_in(x);
  for (const GradientFlow& flow : own.flows) take_in(flow.gradient);
  if (!is_tame || (size > 0 && largest_integer > 1 / epsilon)) return std::nullopt;

  const double gross = std::sqrt(epsilon) * std::max(size, 1.0);
  const auto differences = [&](const Tensor& actual, const Tensor& expected, double allowed) {
    const DType dtype = is_floating(expected.dtype()) ? DType::float64 : DType::int64;
    return compare(dense(actual, dtype), dense(expected, dtype), {.rtol = 0, .atol = allowed}).message;
  };
  for (const TensorsByName* given : {&answer.values, &traced.values, &answer.gradients}) {
    const bool is_gradient = given == &answer.gradients;
    for (const auto& [name, actual] : *given) {
      const auto in = [&, &name = name](const Evaluation& run) {
        return is_gradient ? run.gradients.at(name) : run.values.at(name);
      };
      const std::string message = differences(actual, in(own), gross);
      if (message.empty()) continue;
      bool is_stable = true;
      Draw draw(1);
      for (int round = 0; round < noisy_runs && is_stable; ++round) {
        const Evaluation noisy = with_noise(test, 4 * epsilon, draw);
        is_stable = noisy.error.empty() && differences(in(noisy), in(own), gross / 4).empty();
      }
      if (!is_stable) continue;
      return Remark{Remark::Weight::wrong, is_gradient ? "wrong gradient" : "wrong result",
                    text("each step is right alone, but together they are not: ", is_gradient ? "the gradient of " : "",
                         json_string(name), ": ", message)};
    }
  }
  return std::nullopt;
}

}  // namespace subgrad::detail
