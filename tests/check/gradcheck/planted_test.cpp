// Wrong gradients, each of which must fail under every seed.

#include "check/gradcheck/support.hpp"

namespace subgrad::test {
namespace {

using enum GradVerdict;
using enum GradCause;
using T = const Tensor&;

struct Fault {
  const char* name;
  Unary f;
  Tensor x;
  GradVerdict verdict;
  std::optional<GradCause> cause = std::nullopt;
};

void require_caught(const std::vector<Fault>& faults, uint64_t seeds = 5) {
  for (const Fault& fault : faults) {
    for (uint64_t seed = 0; seed < seeds; ++seed) {
      const GradcheckReport report = gradcheck(fault.f, fault.x, {.seed = seed});
      CAPTURE(fault.name, seed, report);
      CHECK(report.failed());
      CHECK(report.verdict == fault.verdict);
      if (fault.cause) CHECK(report.mismatch.value_or(GradMismatch{}).cause == *fault.cause);
    }
  }
}

Tensor squared(T x) { return x * x; }
Tensor running_sum(T x) { return cumsum(x, -1); }
Tensor hits(T x) { return cast(x == reduce_max(x), x.dtype()); }

/// The maximum, with the right gradient everywhere but at an exact tie, where `shares` divide it.
Unary at_tie(const Tensor& shares) {
  return with_rule(largest, [=](T x, T g) { return g * where(sum(hits(x)) > 1, shares, hits(x)); });
}

TEST_CASE("faults in smooth functions are caught, with their cause") {
  const Tensor x = tensor({{0.3, -1.2, 2.0}, {0.9, 1.7, -0.4}});
  const Tensor weights = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 7.0}, {-1.0, 0.5, 9.0}});
  require_caught({
      {"sign", with_rule(cos, [](T v, T g) { return g * sin(v); }), x, wrong_gradient, sign_flipped},
      {"factor", with_rule(squared, [](T v, T g) { return g * v; }), x, wrong_gradient, constant_factor},
      {"a tenth of a percent", with_rule(squared, [](T v, T g) { return 2.002 * g * v; }), x, wrong_gradient},
      {"mean as sum", with_rule([](T v) { return mean(v); }, [](T v, T g) { return g + 0 * v; }), x, wrong_gradient,
       constant_factor},
      {"detach", [](T v) { return sin(detach(v)); }, x, wrong_gradient, graph_cut},
      {"item", [](T v) { return tensor(sum(v).item<double>()); }, x, wrong_gradient, graph_cut},
      {"no gradient", with_rule(squared, [](T, T) { return Tensor(); }), x, wrong_gradient, graph_cut},
      {"one path cut", [](T v) { return sin(v) * detach(v); }, x, wrong_gradient, unknown},
      {"scan the wrong way", with_rule(running_sum, [](T, T g) { return cumsum(g, -1); }), x, wrong_gradient,
       order_reversed},
      {"flip left out", with_slope([](T v) { return flip(v, 0); }, 1), x, wrong_gradient, order_reversed},
      {"scan off by one",
       with_rule(running_sum, [](T, T g) { return cumsum(g, -1, {.exclusive = true, .reverse = true}); }), x,
       wrong_gradient, unknown},
      {"transpose left out",
       with_rule([=](T v) { return matmul(v, weights); }, [=](T, T g) { return matmul(g, weights); }), x,
       wrong_gradient},
      {"softmax as its diagonal",
       with_rule([](T v) { return softmax(v); }, [](T v, T g) { return g * softmax(v) * (1 - softmax(v)); }), x,
       wrong_gradient},
      {"upstream averaged", with_rule(squared, [](T v, T g) { return 2 * v * mean(g); }), x, wrong_gradient},
      {"straight through", with_slope(floor, 1), x + 0.05, wrong_gradient},
  });
}

TEST_CASE("faults are caught at any scale") {
  const Tensor x = tensor({0.5, -2.0});
  require_caught({
      {"tiny slope", with_slope([](T v) { return 1e-9 * v; }, 2e-9), x, wrong_gradient, constant_factor},
      {"slope near underflow", with_slope([](T v) { return 1e-200 * v; }, 2e-200), x, wrong_gradient, constant_factor},
      {"slope near overflow", with_slope([](T v) { return 1e200 * v; }, -1e200), x, wrong_gradient, sign_flipped},
      {"large offset", with_slope([](T v) { return 1e7 + v; }, 2), x, wrong_gradient},
      {"cut beside a large offset", [](T v) { return 1e9 + detach(v); }, x, wrong_gradient, graph_cut},
      {"large input", with_rule(squared, [](T v, T g) { return 2.01 * g * v; }), x * 1e7, wrong_gradient},
      {"tiny input", with_rule(squared, [](T v, T g) { return 3 * g * v; }), x * 1e-12, wrong_gradient},
      {"tiny input beside an offset", with_slope([](T v) { return 1 + v; }, 2), x * 1e-14, wrong_gradient},
      {"next to a pole", with_rule(log, [](T v, T g) { return 2 * g / v; }), tensor({1e-9, 1e-3}), wrong_gradient},
      {"in float32", with_slope([](T v) { return cast(cast(v, DType::float32), v.dtype()); }, 2), x, wrong_gradient},
  });
}

TEST_CASE("a rule that is not linear in the upstream gradient is caught") {
  for (const Tensor& x : {tensor(0.7), tensor({0.5, -2.0, 1.0})}) {
    require_caught({
        {"ignored", with_rule(squared, [](T v, T) { return 2 * v; }), x, upstream_mishandled},
        {"absolute", with_rule(squared, [](T v, T g) { return 2 * v * abs(g); }), x, upstream_mishandled},
        {"squared", with_rule(squared, [](T v, T g) { return 2 * v * g * g; }), x, upstream_mishandled},
        {"clipped", with_rule(squared, [](T v, T g) { return 2 * v * minimum(maximum(g, -1), 1); }), x,
         upstream_mishandled},
    });
  }
}

TEST_CASE("faults at kinks are caught") {
  const Tensor tie = tensor({2.0, 2.0, -1.0, 2.0});
  const Tensor zero = tensor({0.0, 1.0});
  const Unary halved = with_rule(largest, [](T v, T g) { return g * hits(v) / sum(hits(v)) / 2; });
  const Unary tolerant = with_rule(largest, [](T v, T g) { return where(v > reduce_max(v) - 5e-7, g, 0); });
  const Unary all = largest_under(Ties::all);
  require_caught({
      {"all", all, tie, not_a_subgradient, constant_factor},
      {"all, at zero", all, zeros({2}), not_a_subgradient, constant_factor},
      {"all, far out", all, tie * 1e9, not_a_subgradient, constant_factor},
      {"all, beside an offset", [=](T v) { return 1e7 + all(v); }, tie, not_a_subgradient},
      {"all, beside strong curvature", [=](T v) { return all(v) + 1e5 * squared(slice(v, 0, 2, 3) + 1); }, tie,
       not_a_subgradient},
      {"all, negated", [=](T v) { return -3 * sin(all(exp(v))); }, tie, not_a_subgradient},
      {"all, in minimum", [](T v) { return minimum(v, flip(v), {.ties = Ties::all}); }, tie, not_a_subgradient},
      {"all, in a scan", [](T v) { return cummax(v, 0, {.ties = Ties::all}); }, tie, not_a_subgradient},
      {"half everywhere", halved, tie, wrong_gradient},
      {"half at the tie", at_tie(tensor({0.25, 0.25, 0.0, 0.0})), tie, not_a_subgradient, constant_factor},
      {"nothing at the tie", at_tie(tensor(0.0)), tie, not_a_subgradient, graph_cut},
      {"sent to no extreme", at_tie(tensor({0.25, 0.25, 0.25, 0.25})), tie, not_a_subgradient},
      {"a negative share", at_tie(tensor({1.5, -0.5, 0.0, 0.0})), tie, not_a_subgradient},
      {"a near tie taken for a tie", tolerant, tensor({1.0, 1.0 + 1e-7}), wrong_gradient},
      {"relu too steep at 0", with_rule(relu, [](T v, T g) { return g * where(v == 0, 1.5, sign(relu(v))); }), zero,
       not_a_subgradient},
      {"wrong on one side", with_rule(abs, [](T v, T g) { return where(v > 0, g, 0); }), zero, wrong_gradient},
      {"a mask for the tie", [](T v) { return where(v == 0, 5 * v, v); }, zero, tape_differs},
      {"a branch for the tie", [](T v) { return v.to_vector<double>()[0] == 0 ? 5 * v : abs(v); }, zeros({2}),
       tape_differs},
  });
}

TEST_CASE("one fault among many elements is caught") {
  const Tensor x = Draw(1).tensor({100, 100}, DType::float64, Fill::noise);
  const Tensor chosen = reshape(arange(10000), {100, 100}) == 4321;
  const Tensor units = where(chosen, tensor(1e-9), tensor(1.0));
  const Rule too_steep = [=](T v, T g) { return g * where(logical_and(chosen, v == 0), 2.0, sign(relu(v))); };
  require_caught(
      {
          {"one slope", with_rule(squared, [=](T v, T g) { return g * where(chosen, 3 * v, 2 * v); }), x,
           wrong_gradient},
          {"one tiny slope",
           with_rule([=](T v) { return v * units; }, [=](T, T g) { return g * where(chosen, 2 * units, units); }), x,
           wrong_gradient},
          {"one kink", with_rule(relu, too_steep), x * 0, not_a_subgradient},
          {"all, at a tie of 1,000", largest_under(Ties::all), ones({1000}), not_a_subgradient, constant_factor},
          {"half, at a tie of 300", at_tie(tensor(0.5 / 300)), ones({300}), not_a_subgradient, constant_factor},
      },
      1);
}

TEST_CASE("the report names the input, the index and both values") {
  const Tensor wrong = tensor({{false, false, false}, {false, false, true}});
  const Unary op = with_rule(squared, [=](T v, T g) { return g * where(wrong, 3 * v, 2 * v); });
  const auto f = [=](T a, T b) { return Tensors{a + 1, op(b)}; };
  const GradcheckReport report = gradcheck(f, {ones({2}), full({2, 3}, 4)}, {.input_names = {"a", "b"}});
  REQUIRE(report.mismatch);
  CHECK(report.mismatch->input == 1);
  CHECK(report.mismatch->index == Ints{1, 2});
  CHECK(report.mismatch->output == 1);
  CHECK(report.mismatch->output_index == Ints{1, 2});
  CHECK(report.mismatch->actual == Approx(12).epsilon(1e-4));
  CHECK(report.mismatch->expected == Approx(8).epsilon(1e-4));
  CHECK(mentions(Catch::Detail::stringify(report), {"failed (wrong_gradient)", "output 1 at [1, 2] for b at [1, 2]"}));
}

TEST_CASE("the report at a kink names the op") {
  const GradcheckReport report = gradcheck([](T v) { return largest_under(Ties::all)(2 * v); }, tensor({1.0, 1.0}));
  CHECK(report.op == "reduce_max");
  CHECK(mentions(report.message,
                 {"reduce_max([2]; ", "ties = all", "backward gives 2, the nearest combination found has 1"}));
}

TEST_CASE("a wrong gradient for one input shows beside a far larger one for another") {
  const Unary doubled = with_slope([](T v) { return 1 * v; }, 2);
  CHECK(gradcheck([=](T a, T b) { return 1e5 * a + doubled(b); }, {tensor(0.0), tensor(1.0)}).failed());
}

TEST_CASE("gradgradcheck catches what gradcheck cannot") {
  const Tensor x = tensor({0.5, -2.0});
  const Unary cut = with_rule(squared, [](T v, T g) { return 2 * detach(v) * g; });
  const Unary upstream_cut = with_rule(squared, [](T v, T g) { return 2 * v * detach(g); });
  for (const Unary& f : {cut, upstream_cut}) {
    CHECK_THAT(gradcheck(f, x), Passes());
    CHECK(is(gradgradcheck(f, x), wrong_gradient));
  }
  CHECK(mentions(gradgradcheck(upstream_cut, x).message, {"second derivative", "the upstream gradient of output 0"}));
  CHECK(mentions(gradgradcheck(with_slope(squared, 1), x).message, {"first derivative", "wrong"}));
}

}  // namespace
}  // namespace subgrad::test
