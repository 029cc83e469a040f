// The ways to call the checker, and what it leaves alone.

#include "check/gradcheck/support.hpp"

namespace subgrad::test {
namespace {

using enum GradVerdict;
using T = const Tensor&;

TEST_CASE("the function may take a list, or a tensor for each input") {
  const Tensor a = tensor({1.F, 2.F});
  CHECK_THAT(gradcheck([](const Tensors& v) { return v[0] * v[1]; }, {a, a}), Passes());
  CHECK_THAT(gradcheck([](const auto& v) { return exp(v[0]); }, {a}), Passes());
  CHECK_THAT(gradcheck([](const Tensors& v) { return exp(v[0]); }, a), Passes());
  CHECK_THAT(gradcheck([](auto x) { return x * x; }, a), Passes());
  CHECK_THAT(gradcheck([](T x) { return x * x; }, {a}), Passes());
  CHECK_THAT(gradgradcheck([](T x, T y, T z) { return Tensors{x * y, argmax(x), y / z}; }, {a, a, a}), Passes());
  CHECK(throws<ValueError>([&] { static_cast<void>(gradcheck([](T x, T) { return x; }, {a})); },
                           {"takes 2 tensors", "1 were"}));
}

TEST_CASE("floating inputs arrive as float64, and the others as they are") {
  for (const DType dtype : float_dtypes) {
    const auto f = [](T x, T index, T mask, T none) {
      REQUIRE((x.dtype() == DType::float64 && index.dtype() == DType::int32 && !none.defined()));
      return where(mask, exp(take(x, index)), 0);
    };
    const Tensors inputs{cast(tensor({0.5, 1.5}), dtype), tensor({1, 1, 0}), tensor({true, false, true}), Tensor()};
    CHECK(is(gradcheck(f, inputs), smooth));
    CHECK(is(gradgradcheck(f, inputs), smooth));
  }
}

TEST_CASE("captured float32 constants cost no precision") {
  const Tensor w = tensor({{0.1F, 0.7F}, {-0.3F, 0.2F}});
  CHECK(is(gradcheck([&](T x) { return tanh(matmul(x, w)) * w; }, w), smooth));
}

TEST_CASE("a function that insists on float32 is checked through its recorded ops") {
  const Tensor x = tensor({0.3F, 1.2F});
  const auto strict = [](T v) {
    v.data<float>();
    return sin(v);
  };
  CHECK(is(gradcheck([](T v) { return sin(cast(v, DType::float32)); }, x), right_as_recorded));
  CHECK(is(gradcheck(strict, x), right_as_recorded));
  CHECK(is(gradcheck([&](T v) { return strict(v) * sum(v).item<float>(); }, x), wrong_gradient));
  CHECK(is(gradcheck(with_rule(strict, [](T v, T g) { return g * cos(v); }), x), right_to_precision));
}

TEST_CASE("a function of nothing is checked for the variables that it captures") {
  Draw draw(5);
  const Tensor x = draw.tensor({6, 4}, DType::float32, Fill::ties);
  const Tensor w = variable(draw.tensor({3, 4}, DType::float32, Fill::ties));
  const Tensor b = variable(zeros({3}));
  const Tensor labels = draw.integers({6}, 0, 2);
  const auto loss = [&](const Unary& activation) { return cross_entropy(activation(linear(x, w, b)), labels); };

  CHECK(is(gradcheck([&] { return loss(relu); }, {w, b}), right_as_recorded));
  CHECK(is(gradgradcheck([&] { return loss(tanh); }, {w, b}), right_as_recorded));
  CHECK(is(gradcheck([&] { return loss(with_slope(tanh, 1)); }, {w, b}), wrong_gradient));
  CHECK(is(gradcheck([&] { return loss([](T v) { return v * detach(v); }); }, {w, b}), wrong_gradient));
  CHECK(is(gradcheck([&] { return largest_under(Ties::all)(b); }, b), not_a_subgradient));
  CHECK(is(gradcheck([&] { return dropout(w, 0.5); }, w), not_repeatable));
  CHECK(is(gradcheck([&] { return exp(b); }, w), nothing_to_check));
  const Tensor earlier = transpose(w);
  CHECK(is(gradcheck([&] { return matmul(w, earlier); }, w), unconfirmed));
  CHECK(throws<AutogradError>([&] { static_cast<void>(gradcheck([&] { return exp(x); }, x)); },
                              {"input 0", "not tracked"}));
  CHECK(throws<ValueError>([&] { static_cast<void>(gradcheck([&] { return exp(b); }, {b, b})); }, {"same variable"}));
  CHECK_FALSE(w.has_grad());

  on_grad(b, [](T g) { return 2 * g; });
  CHECK(is(gradcheck([&] { return exp(b); }, b), tape_differs));
}

TEST_CASE("frozen parameters are held constant, and the others are checked") {
  Linear first(3, 4);
  Linear second(4, 2);
  first.freeze();
  const Tensor x = tensor({{0.3F, -1.2F, 0.8F}});
  const Tensors all{first.weight, first.bias, second.weight, second.bias};
  const auto loss = [&](const Unary& activation) { return activation(second(tanh(first(x)))); };

  CHECK(is(gradcheck([&] { return loss(tanh); }, all), right_as_recorded));
  CHECK(is(gradgradcheck([&] { return loss(tanh); }, all), right_as_recorded));
  CHECK(is(gradcheck([&] { return loss(with_slope(tanh, 2)); }, all), wrong_gradient));
  second.freeze();
  CHECK(is(gradcheck([&] { return loss(tanh); }, all), nothing_to_check));
}

TEST_CASE("a function that uses the captured variable in place of its argument does not pass") {
  const Tensor w = variable(tensor({1.F, 2.F}));
  CHECK(is(gradcheck([&](const Tensors&) { return exp(w); }, {w}), nothing_to_check));
  CHECK(is(gradcheck([&](T x, T) { return x * w; }, {ones({2}), w}), nothing_to_check));
}

TEST_CASE("inputs, gradients, the random stream and the grad mode are left alone") {
  const Tensor x = variable(tensor({1.0, 1.0}));
  const Tensor count = tensor({3, 4});
  sum(x * 5).backward();
  manual_seed(11);
  const RandomState before = random_state();
  const auto f = [&](T v, T n) {
    manual_seed(1);
    assign(n, n + 1);
    return reduce_max(v) * x * n * rand({2});
  };
  const NoGrad off;
  CHECK_THAT(gradcheck(f, {x, count}), Passes());
  CHECK_FALSE(grad_enabled());
  CHECK(random_state() == before);
  CHECK(same(detach(x), tensor({1.0, 1.0})));
  CHECK(same(x.grad(), tensor({5.0, 5.0})));
  CHECK(same(count, tensor({3, 4})));
}

TEST_CASE("a report repeats from its seed") {
  const auto value_under = [](uint64_t seed) {
    return gradcheck(with_slope(exp, 1), tensor({1.0, 2.0}), {.seed = seed}).mismatch.value().expected;
  };
  CHECK(value_under(7) == value_under(7));
  CHECK(value_under(7) != value_under(8));
}

TEST_CASE("the tolerance decides how small an error is seen") {
  const Unary slightly_off = with_slope([](T v) { return 1 * v; }, 1.00003);
  CHECK(gradcheck(slightly_off, tensor(1.0)).passed());
  CHECK(gradcheck(slightly_off, tensor(1.0), {.tolerance = 1e-5}).failed());
  CHECK(throws<ValueError>([] { static_cast<void>(gradcheck(exp, tensor(1.0), {.tolerance = nan})); }, {"tolerance"}));
  CHECK(throws<ValueError>([] { static_cast<void>(gradcheck(exp, tensor(1.0), {.effort = 0})); }, {"effort"}));
}

TEST_CASE("what the function throws reaches the caller") {
  CHECK(throws<AxisError>([] { static_cast<void>(gradcheck([](T v) { return sum(v, 3); }, ones({2}))); }, {"sum"}));
}

TEST_CASE("the matchers say what differs") {
  CHECK_THAT(tensor({1.F, 2.F}), CloseTo(tensor({1.F, 2.001F}), {.rtol = 1e-3}));
  const CloseTo close(tensor({1.F, 2.5F}));
  CHECK_FALSE(close.match(tensor({1.F, 2.F})));
  CHECK(mentions(close.describe(), {"1 of 2", "2.5"}));
  CHECK_FALSE(close.match(tensor({1.0, 2.5})));

  CHECK_THAT(gradcheck(abs, tensor(0.0)), Passes(subgradient));
  CHECK_THAT(gradcheck(abs, tensor(0.0)), !Passes(smooth));
  CHECK_THAT(gradcheck(floor, tensor(0.0)), !Passes(budget_spent));
}

TEST_CASE("a graph that is cut outside the recorded ops does not pass") {
  for (const DType dtype : float_dtypes) {
    CAPTURE(dtype);
    const Tensor v = variable(cast(tensor({0.3, -1.2, 2.0}), dtype));
    const Tensor w = variable(cast(tensor({1.0, 2.0, 3.0}), dtype));
    const Tensor alias = detach(w);
    const Unary capturing = with_rule([&](T x) { return x * w; }, [&](T, T g) { return g * w; });
    const std::function<Tensor()> cut[] = {[&] { return sum(capturing(v)); }, [&] { return sum(capturing(w)); },
                                           [&] { return sum(w * variable(w * w)); },
                                           [&] { return v * w * w[0].item<double>(); }, [&] { return v * w * alias; }};
    for (const auto& f : cut) {
      const GradcheckReport report = gradcheck(f, {v, w});
      CHECK_FALSE(report.passed());
      CHECK(mentions(report.message, {"input 1", "item()"}));
      if (item_size(dtype) >= 4) CHECK(is(report, tape_differs));
    }
    CHECK(is(gradcheck([&] { return sum(v * w * w); }, {v, w}), right_as_recorded));
  }
  const auto narrow = [](T x) { return cast(x, DType::bfloat16) * cast(x, DType::bfloat16).item<double>(); };
  CHECK_FALSE(gradcheck(narrow, tensor(1.5)).passed());
}

TEST_CASE("a value that is read out, and leaves the slope as it is, passes") {
  const Tensor w = variable(tensor({0.5, 1.0, 1.5}));
  CHECK(is(gradcheck([&] { return softmax(w - reduce_max(w).item<double>()); }, w), right_as_recorded));
  CHECK(is(gradcheck([&] { return w[1].item<double>() < 1.003 ? exp(w) : sin(w); }, w), right_as_recorded));
  CHECK(is(gradcheck([&] { return log(w - 0.499); }, w), right_as_recorded));
}

TEST_CASE("a backward that reads a captured variable out has no second derivative") {
  const Tensor w = variable(tensor(1.5));
  const Unary f = with_rule(square, [&](T, T g) { return g * 2 * w.item<double>(); });
  CHECK(is(gradgradcheck([&] { return f(w); }, w), unconfirmed));
}

TEST_CASE("captured variables are left as they were, also by an exception") {
  static constexpr float read_only[] = {0.1F, -0.F};
  const Tensor shared = tensor({0.1F, -0.F});
  const Tensors variables{variable(shared), variable(shared), variable(wrap(&read_only[0], {2})),
                          variable(broadcast_to(tensor(0.1F), {2})), variable(flip(tensor({-0.F, 0.1F})))};
  const auto f = [&] { return sum(square(concat(variables))); };
  const Tensor before = detach(concat(variables));
  f().backward();
  const Tensor pending = f();
  CHECK(is(gradcheck(f, variables), right_as_recorded));
  for (T x : variables) {
    const auto refuses_a_move = [&] { return x[0].item<float>() == 0.1F ? f() : throw std::logic_error("moved"); };
    CHECK_THROWS_AS(gradcheck(refuses_a_move, variables), std::logic_error);
  }
  CHECK(same(detach(concat(variables)), before));
  CHECK(std::signbit(shared[1].item<float>()));
  CHECK(variables[2].data<float>() == &read_only[0]);
  pending.backward();
  for (T x : variables) CHECK(same(x.grad(), 4 * detach(x)));
}

}  // namespace
}  // namespace subgrad::test
