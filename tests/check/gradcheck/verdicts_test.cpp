// Right gradients pass, and what cannot be decided is said to be so.

#include "check/gradcheck/support.hpp"

namespace subgrad::test {
namespace {

using enum GradVerdict;
using T = const Tensor&;

TEST_CASE("smooth functions pass at any scale") {
  const auto squared = [](T x) { return x * x; };
  for (const double size : {0.0, 1e-100, 1e-9, 1.0, 1e7, 1e100}) {
    CAPTURE(size);
    CHECK(is(gradcheck(squared, tensor({size, -2 * size})), smooth));
    CHECK(is(gradgradcheck(squared, tensor({size, -2 * size})), smooth));
  }
  const Tensor x = tensor({0.5, -2.0});
  CHECK(is(gradcheck([](T v) { return 1e-9 * v; }, x), smooth));
  CHECK(is(gradcheck([](T v) { return 1e7 + v; }, x), smooth));
  CHECK(is(gradcheck([](T v) { return sin(1000 * v); }, x), smooth));
  CHECK(is(gradcheck([](T v) { return tanh(1e5 * v); }, tensor(0.0)), smooth));
  CHECK(is(gradcheck([](T v) { return v + 1; }, x * 1e-14), smooth));
  CHECK(is(gradcheck(log, tensor({1e-9, 1.0})), smooth));
  CHECK(is(gradcheck(cos, tensor(0.0)), smooth));
  CHECK(is(gradcheck(sigmoid, tensor({-40.0, 0.0, 25.0, 40.0})), smooth));
}

TEST_CASE("a gradient that is zero but for rounding passes") {
  const Tensor x = tensor({0.3, -1.1, 2.0});
  for (uint64_t seed = 0; seed < 20; ++seed) {
    CHECK_THAT(gradcheck([](T v) { return sum(softmax(v)); }, x, {.seed = seed}), Passes());
    CHECK_THAT(gradcheck([](T v) { return (v * 3) / (v * 7); }, x, {.seed = seed}), Passes());
  }
}

TEST_CASE("split, first and last pass on a tie and next to one") {
  for (const Ties ties : {Ties::split, Ties::first, Ties::last}) {
    CAPTURE(name_of(ties));
    const Unary f = largest_under(ties);
    CHECK(is(gradcheck(f, tensor({2.F, 2.F, -1.F, 2.F})), subgradient));
    CHECK(is(gradcheck([=](T v) { return -3 * sin(f(exp(v))); }, zeros({5})), subgradient));
    CHECK(is(gradcheck([=](T v) { return 1e7 + f(v); }, ones({3})), subgradient));
    CHECK(is(gradcheck([=](T v) { return cummin(v, 0, {.reverse = true, .ties = ties}); }, ones({12})), subgradient));
    for (const double gap : {1e-15, 1e-9, 1e-7, 5e-6, 1e-3})
      CHECK_THAT(gradcheck(f, tensor({1.0, 1 + gap})), Passes(subgradient));
  }
  CHECK(is(gradcheck(largest_under(Ties::all), tensor({1.0, 1 + 1e-7})), smooth));
}

TEST_CASE("a tie of 1,000 is decided") {
  CHECK(is(gradcheck(largest_under(Ties::split), ones({1000})), subgradient));
  CHECK(is(gradcheck([](T v) { return reduce_min(v, all_axes, {.ties = Ties::last}); }, ones({1000})), subgradient));
}

TEST_CASE("other kinks pass") {
  CHECK(is(gradcheck(abs, tensor(0.0)), subgradient));
  CHECK(is(gradcheck([](T v) { return norm(v); }, zeros({3})), subgradient));
  CHECK(is(gradcheck([](T v) { return sort(v).values; }, ones({20})), subgradient));
  CHECK(is(gradcheck([](T v) { return where(v > 0, v, 0.1 * v); }, tensor(0.0)), subgradient));
  const Unary uneven = with_rule(largest, [](T v, T g) {
    const Tensor shares = where(v == reduce_max(v), tensor({0.7, 0.01, 0.29}), 0);
    return g * shares / sum(shares);
  });
  CHECK(is(gradcheck(uneven, ones({3})), subgradient));
}

TEST_CASE("a right chain that leaves the hull passes op by op") {
  CHECK(is(gradcheck([](T v) { return minimum(relu(v), v); }, tensor(0.0)), right_op_by_op));
  CHECK(is(gradcheck([](T v) { return relu(v) - relu(-v); }, zeros({500})), right_op_by_op));
  const Unary custom = with_rule(relu, [](T v, T g) { return where(v > 0, g, 0); });
  const auto with_dropout = [&](T v) {
    manual_seed(3);
    return dropout(custom(v) - custom(-v), 0.5) * rand({16});
  };
  CHECK(is(gradcheck(with_dropout, zeros({16})), right_op_by_op));
}

TEST_CASE("large inputs pass, ties and all") {
  Draw draw(2);
  const Tensor tied = draw.tensor({200, 20}, DType::float32, Fill::ties);
  CHECK(is(gradcheck(tanh, draw.tensor({30000}, DType::float32, Fill::noise)), smooth));
  CHECK(is(gradcheck([](T v) { return clamp(v, -1, 1); }, draw.tensor({10000}, DType::float32, Fill::ties)),
           subgradient));
  CHECK(is(gradcheck(relu, zeros({100, 100})), subgradient));
  CHECK(is(gradcheck([](T v) { return reduce_max(v, 1); }, tied), subgradient));
  CHECK(is(gradcheck([](T v) { return sum(reduce_max(v, 1)); }, tied), subgradient));
}

TEST_CASE("what cannot be decided never passes") {
  const Tensor x = tensor({0.0, 1.0});
  int calls = 0;
  const std::vector<std::pair<GradcheckReport, GradVerdict>> reports = {
      {gradcheck(floor, x), jump},
      {gradcheck([](T v) { return v + 1e-5 * sign(v); }, x), jump},
      {gradcheck([](T v) { return sqrt(where(v == 0, 0, abs(v))); }, x), jump},
      {gradgradcheck([](T v) { return square(reduce_max(v)); }, zeros({3})), jump},
      {gradgradcheck(abs, x), jump},
      {gradcheck(sqrt, x), not_finite},
      {gradcheck(log, x), not_finite},
      {gradcheck(abs, tensor({1.0, nan})), not_finite},
      {gradcheck(
           [](T v) {
             return v + tensor({0.0, inf});
           },
           x),
       not_finite},
      {gradcheck([](T v) { return where(v > 0.5, sqrt(v - 0.5), v); }, x), not_finite},
      {gradcheck([](T v) { return v * rand({2}); }, x), not_repeatable},
      {gradcheck([&](T v) { return v * ++calls; }, x), not_repeatable},
      {gradcheck([](T v) { return (1e9 + v) - 1e9; }, x), too_noisy},
      {gradcheck([](T v) { return (1e15 + v) - 1e15; }, x), too_noisy},
      {gradcheck(with_slope([](T v) { return 1e20 + v; }, 2), x), too_noisy},
      {gradcheck(abs, zeros({0, 3})), nothing_to_check},
      {gradcheck(abs, tensor({1, 2})), nothing_to_check},
      {gradcheck([](T v) { return argmax(v); }, x), nothing_to_check},
      {gradcheck([](T) { return ones({2}); }, x), nothing_to_check},
      {gradcheck([](const Tensors&) { return ones({2}); }, {}), nothing_to_check},
      {gradcheck(largest, ones({200}), {.effort = 0.05}), budget_spent},
  };
  for (const auto& [report, verdict] : reports) {
    CHECK(is(report, verdict));
    CHECK(report.undecided());
    CHECK_FALSE(report.passed());
    CHECK_FALSE(report.failed());
  }
}

TEST_CASE("a constant infinity is no obstacle") {
  CHECK(is(gradcheck([](T v) { return cummax(v, 0, {.exclusive = true}); }, tensor({1.0, 3.0, 2.0})), smooth));
  CHECK(is(gradcheck([](T v) { return softmax(v); }, tensor({1.0, -inf, 2.0})), smooth));
}

TEST_CASE("a right op that rounds to float32 out of sight is not called wrong") {
  const Unary narrow =
      with_rule([](T v) { return cast(sin(cast(v, DType::float32)), v.dtype()); }, [](T v, T g) { return g * cos(v); });
  for (uint64_t seed = 0; seed < 20; ++seed)
    CHECK_FALSE(gradcheck(narrow, tensor({0.3, 1.0}), {.seed = seed}).failed());
}

TEST_CASE("an upstream gradient that is rounded to a half float is not called mishandled") {
  const Tensor x = tensor({0.5, 1.0, 0.0});
  for (const DType half : {DType::float16, DType::bfloat16}) {
    const auto through = [=](T v) { return cast(cast(v, half), DType::float64); };
    const auto gradient = [=](T v, T g) {
      return grad(cast(v, half), {v}, {.grad_output = cast(g, half), .create_graph = true})[0];
    };
    const Unary ignoring = with_rule([](T v) { return 1 * v; }, [](T, T g) { return ones_like(g); });
    for (uint64_t seed = 0; seed < 4; ++seed) {
      CHECK(is(gradcheck(gradient, {x, x}, {.seed = seed}), right_as_recorded));
      CHECK(is(gradcheck(through, x, {.seed = seed}), right_as_recorded));
      CHECK(is(gradcheck([&](T v) { return 1e-6 * through(v); }, x, {.seed = seed}), right_as_recorded));
      CHECK(is(gradcheck([&](T v) { return through(ignoring(v)); }, x, {.seed = seed}), upstream_mishandled));
    }
  }
}

TEST_CASE("a report claims no more than was found") {
  const Tensor zero = tensor(0.0);
  CHECK(mentions(gradcheck([](T v) { return relu(v) - relu(-v); }, zero).message,
                 {"the gradient of the whole is not shown to be a subgradient"}));
  CHECK(mentions(gradcheck([](T v) { return sqrt(abs(v) + 1e-30); }, zero).message, {"or is too steep to tell"}));

  const auto masked = [](T v) { return log_softmax(v + tensor({0.0, -inf, 0.0})); };
  const Tensor x = tensor({0.3, -1.2, 2.0});
  CHECK(mentions(gradcheck(masked, x).message, {"has a gradient", "where(isinf(y), 0, y)"}));
  CHECK(is(gradcheck([&](T v) { return where(isinf(masked(v)), 0, masked(v)); }, x), smooth));

  const Tensor w = variable(clone(x));
  const Tensor earlier = w * 2;
  CHECK(mentions(gradcheck([&] { return w * earlier; }, w).message, {"before the call"}));
  CHECK(mentions(gradcheck([&] { return grad(mse_loss(w, ones_like(x)), {w}, {.create_graph = true}); }, w).message,
                 {"a gradient through mse_loss"}));
}

}  // namespace
}  // namespace subgrad::test
