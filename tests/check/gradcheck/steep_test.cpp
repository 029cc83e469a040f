// A right gradient of a steep function passes or is undecided, and a wrong one still fails where differences can tell.

#include "check/gradcheck/support.hpp"

namespace subgrad::test {
namespace {

using T = const Tensor&;

Unary logistic_map(int steps) {
  return [=](Tensor x) {
    for (int i = 0; i < steps; ++i) x = 3.9 * x * (1 - x);
    return x;
  };
}

/// `f` as one op, which the checker cannot take apart, with `factor` times its gradient.
Unary as_one_op(const Unary& f, double factor = 1) {
  return with_rule(f, [=](T x, T g) {
    const GradMode recording(true);
    const Tensor v = variable(detach(x));
    return factor * grad(f(v), {v}, {.grad_output = detach(g)})[0];
  });
}

void require_no_alarm(const Unary& f, const Tensor& x, uint64_t seeds) {
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    for (const GradcheckReport& report : {gradcheck(f, x, {.seed = seed}), gradcheck(as_one_op(f), x, {.seed = seed}),
                                          gradgradcheck(f, x, {.seed = seed})}) {
      CAPTURE(seed, report);
      CHECK_FALSE(report.failed());
    }
  }
}

TEST_CASE("a chaotic recurrence raises no alarm") {
  require_no_alarm(logistic_map(40), tensor(0.3), 8);
  require_no_alarm(logistic_map(60), tensor(0.3), 1);
  require_no_alarm(logistic_map(35), linspace(0.1, 0.8, 3), 1);
}

TEST_CASE("fast waves, steep steps and poles nearby raise no alarm") {
  for (const double rate : {1e6, 1e7, 1e9, 1e14}) {
    CAPTURE(rate);
    require_no_alarm([=](T x) { return sin(rate * x); }, tensor(0.3), 8);
    require_no_alarm([=](T x) { return x + sin(rate * x) / rate; }, tensor(0.3), 8);
    require_no_alarm([=](T x) { return sigmoid(rate * x); }, tensor(0.0), 3);
    require_no_alarm([=](T x) { return x + tanh(rate * x) / rate; }, tensor(0.0), 3);
    require_no_alarm([=](T x) { return clamp(rate * x, -1, 1); }, tensor({0.0, 1.0}), 3);
    require_no_alarm([](T x) { return 1 / (x - 1); }, tensor(1 + 1 / rate), 3);
  }
}

TEST_CASE("the rounding in a saturated softmax's gradient is no mishandled upstream gradient") {
  require_no_alarm([](T x) { return softmax(1e7 * x); }, tensor({1.0, 1.0, 1 + 1e-7}), 10);
}

TEST_CASE("steepness is no excuse for a wrong gradient") {
  const Unary tolerant = with_rule(largest, [](T v, T g) { return where(v > reduce_max(v) - 1e-11, g, 0); });
  const std::pair<Unary, Tensor> faults[] = {
      {as_one_op(logistic_map(15), 1.01), tensor(0.3)},
      {as_one_op([](T x) { return sin(1e5 * x); }, 1.5), tensor(0.3)},
      {as_one_op([](T x) { return sin(1e6 * x); }, 1.01), tensor(0.3)},
      {as_one_op([](T x) { return sin(1e8 * x); }, 1.5), tensor(0.3)},
      {as_one_op([](T x) { return sigmoid(1e5 * x); }, 1.01), tensor(0.0)},
      {as_one_op([](T x) { return sigmoid(1e9 * x); }, 2), tensor(0.0)},
      {as_one_op([](T x) { return 1 / (x - 1); }, 1.01), tensor(1 + 1e-7)},
      {tolerant, ones({2})},
      {as_one_op([](T x) { return largest_under(Ties::all)(x + 1000); }), zeros({2})}};
  for (size_t i = 0; i < std::size(faults); ++i) {
    for (uint64_t seed = 0; seed < 5; ++seed) {
      const GradcheckReport report = gradcheck(faults[i].first, faults[i].second, {.seed = seed});
      CAPTURE(i, seed, report);
      CHECK(report.failed());
    }
  }
}

}  // namespace
}  // namespace subgrad::test
