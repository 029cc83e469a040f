#include <subgrad/train/optim/line_search.hpp>

#include <cmath>

#include "support/support.hpp"

using namespace subgrad;
using namespace subgrad::test;

namespace {

/// Its minimum is 0, at all ones.
Tensor rosenbrock(const Tensor& x) {
  const Tensor head = slice(x, 0, 0, -1);
  const Tensor valley = slice(x, 0, 1) - head * head;
  return sum(100 * valley * valley + (1 - head) * (1 - head));
}

Tensor swept(Tensor loss) {
  loss.backward();
  return loss;
}

}  // namespace

TEST_CASE("the line search meets the strong Wolfe conditions from any first distance") {
  // The first two test functions of Moré and Thuente (1994), and one that is NaN past a wall.
  using Curve = detail::LinePoint (*)(double);
  const std::array<Curve, 3> curves{
      [](double t) -> detail::LinePoint {
        return {t, -t / (t * t + 2), (t * t - 2) / std::pow(t * t + 2, 2)};
      },
      [](double t) -> detail::LinePoint {
        const double u = t + 0.004;
        return {t, std::pow(u, 5) - 2 * std::pow(u, 4), 5 * std::pow(u, 4) - 8 * std::pow(u, 3)};
      },
      [](double t) -> detail::LinePoint {
        return {t, -3 * t - std::log(1 - t), -3 + 1 / (1 - t)};
      }};
  for (const Curve curve : curves) {
    for (const double first : {1e-3, 1e-1, 1e1, 1e3}) {
      const detail::LinePoint start = curve(0);
      const detail::LinePoint found = detail::wolfe_search([&](double t) { return curve(t); }, start, first, 0);
      CAPTURE(first, found.distance);
      CHECK(found.value <= start.value + 1e-4 * found.distance * start.slope);
      CHECK(std::abs(found.slope) <= 0.9 * std::abs(start.slope));
    }
  }
}

TEST_CASE("L-BFGS follows Rosenbrock's valley to its minimum in few evaluations") {
  for (const int64_t history : {3, 100}) {
    const Tensor x = variable(tensor({-1.2, 1.0}));
    int evaluations = 0;
    const Tensor before = LBFGS({x}, {.max_iterations = 100, .change_tolerance = 0, .history = history}).step([&] {
      ++evaluations;
      return swept(rosenbrock(x));
    });
    CHECK(before.item<double>() == Approx(24.2));
    CHECK(same(x, about(tensor({1.0, 1.0}), 1e-7)));
    CHECK(evaluations < 70);
  }
}

TEST_CASE("L-BFGS takes mixed dtypes, strides, and tied, frozen and unused parameters") {
  const Tensor a = variable(transpose(zeros({2, 3})));
  const Tensor b = variable(zeros({}, DType::float16));
  const Tensor unused = variable(tensor(5.0));
  const Tensor target = tensor({{1.f, 2.f}, {3.f, 4.f}, {5.f, 6.f}});
  LBFGS({a, target, b, unused, a}).step([&] { return swept(sum((a - target) * (a - target)) + (b - 2) * (b - 2)); });
  CHECK(same(a, about(target, 1e-5)));
  CHECK(b.item<double>() == 2);
  CHECK(unused.item<double>() == 5);
}

TEST_CASE("L-BFGS backs away from a loss that is NaN") {
  const Tensor x = variable(tensor(0.5));
  LBFGS({x}).step([&] { return swept(100 * x - log(x)); });
  CHECK(x.item<double>() == Approx(0.01).epsilon(1e-5));
}

TEST_CASE("L-BFGS stays at the last point that it took if no point is lower, or the closure throws") {
  const Tensor x = variable(tensor({-1.2, 1.0}));
  LBFGS optimizer({x});
  optimizer.step([&] { return -swept(-sum(x * x)); });  // the gradient points the wrong way
  CHECK(same(x, tensor({-1.2, 1.0})));

  int evaluations = 0;
  const auto failing = [&] {
    if (++evaluations == 2) throw IoError("no data");
    return swept(rosenbrock(x));
  };
  CHECK_THROWS_AS(optimizer.step(failing), IoError);
  CHECK(same(x, tensor({-1.2, 1.0})));
}

TEST_CASE("L-BFGS goes on from a loaded state with the same bits, and forgets past its history") {
  const LBFGSOptions options{.max_iterations = 6, .history = 4};
  const Tensor a = variable(tensor({-1.2, 1.0, 0.5}));
  LBFGS first({a}, options);
  first.step([&] { return swept(rosenbrock(a)); });
  CHECK(first.state()["history"].item<int64_t>() == 4);
  const Tensor b = variable(clone(detach(a)));
  LBFGS second({b}, options);
  second.load_state(first.state());
  first.step([&] { return swept(rosenbrock(a)); });
  second.step([&] { return swept(rosenbrock(b)); });
  CHECK(same(b, a));

  NamedTensors overlong = first.state();
  overlong.set("history", tensor(int64_t{1} << 60));
  CHECK(throws<ValueError>([&] { second.load_state(overlong); }, {"'4.s' is missing"}));
}

TEST_CASE("L-BFGS makes a pending backward an error, and names each misuse") {
  const Tensor x = variable(tensor({-1.2, 1.0}));
  const Tensor pending = rosenbrock(x);
  LBFGS optimizer({x});
  optimizer.step([&] { return swept(rosenbrock(x)); });
  CHECK_THROWS_AS(pending.backward(), AutogradError);
  CHECK(throws<ValueError>([&] { optimizer.step(); }, {"LBFGS", "step(closure)"}));
  CHECK(throws<AutogradError>([&] { optimizer.step([&] { return rosenbrock(x); }); }, {"backward()"}));
  CHECK(throws<ValueError>([&] { optimizer.add_group({x}); }, {"no groups"}));
  CHECK(throws<ValueError>([&] { LBFGS({x}, {.history = 0}); }, {"history"}));
}

TEST_CASE("L-BFGS goes on when a parameter is frozen or unfrozen between steps") {
  const Tensor a = variable(tensor({-1.2, 1.0}));
  const Tensor b = variable(tensor({0.5, 2.0, 0.0}));
  const auto closure = [&] { return swept(rosenbrock(a) + rosenbrock(b)); };
  LBFGS optimizer({a, b}, {.max_iterations = 10, .change_tolerance = 0});
  optimizer.step(closure);
  freeze(b);
  const Tensor held = clone(b);
  optimizer.load_state(optimizer.state());
  for (int step = 0; step < 10; ++step) optimizer.step(closure);
  CHECK(same(a, about(ones_like(a), 1e-6)));
  CHECK(same(b, held));
  unfreeze(b);
  for (int step = 0; step < 10; ++step) optimizer.step(closure);
  CHECK(same(b, about(ones_like(b), 1e-6)));
}
