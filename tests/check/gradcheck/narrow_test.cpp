// Custom ops that compute only in float32, float16 or bfloat16.

#include "check/gradcheck/narrow_kernels.hpp"

namespace subgrad::test {
namespace {

using enum GradVerdict;
using T = const Tensor&;
using V = const Tensors&;

/// `forward` as a kernel of one input, with a rule that may be wrong.
Unary kernel(const Unary& forward, const Rule& rule, DType dtype, Form form = Form::wrapped) {
  const Forward op =
      narrow_kernel([=](V v) { return forward(v[0]); }, [=](V v, T g) { return Tensors{rule(v[0], g)}; }, dtype, form);
  return [op](T x) { return op({x}); };
}

/// The same with the gradient of its own ops, times `factor`.
Unary kernel(const Unary& forward, DType dtype, double factor = 1, Form form = Form::wrapped) {
  const Gradients gradients = gradients_of([=](V v) { return forward(v[0]); }, factor);
  return kernel(
      forward, [=](T x, T g) { return gradients({x}, g)[0]; }, dtype, form);
}

Tensor noise(const Shape& shape, DType dtype, uint64_t seed = 1) {
  return cast(Draw(seed).tensor(shape, DType::float64, Fill::noise), dtype);
}

TEST_CASE("a narrow kernel is decided however it is written") {
  for (const DType dtype : narrow_dtypes) {
    for (const Form form : forms) {
      for (const DType given : {dtype, DType::float64}) {
        if (form == Form::refuses && given != dtype) continue;
        CAPTURE(dtype, form, given);
        const Tensor x = noise({60}, given);
        const GradcheckReport right = gradcheck(kernel(sin, dtype, 1, form), x);
        CHECK(is(right, right_to_precision));
        CHECK(mentions(right.message, {name_of(dtype), "% would have been seen"}));
        CHECK((right.precision >= detail::epsilon_of(dtype) && right.precision < 0.015));

        const GradcheckReport wrong = gradcheck(kernel(sin, dtype, dtype == DType::bfloat16 ? 1.015 : 1.01, form), x);
        CHECK(is(wrong, wrong_gradient));
        CHECK((wrong.op == "kernel" && wrong.precision == 0));

        const Tensor tied = cast(tensor({0.7, 0.7, 0.2, 0.7}), given);
        CHECK(is(gradcheck(kernel(largest, dtype, 1, form), tied), right_to_precision));
        CHECK(is(gradcheck(kernel(largest_under(Ties::all), dtype, 1, form), tied), not_a_subgradient));
      }
    }
  }
}

TEST_CASE("right_to_precision is the weakest pass") {
  const GradcheckReport report = gradcheck(kernel(exp, DType::float32), tensor({0.5F, 1.F}));
  CHECK((report.passed() && !report.failed() && !report.undecided()));
  CHECK_THAT(report, Passes());
  CHECK_THAT(report, Passes(right_to_precision));
  CHECK_THAT(report, !Passes(right_as_recorded));
  CHECK_THAT(report, !Passes(subgradient));
  CHECK(gradcheck(exp, tensor(1.F)).precision == 0);
}

TEST_CASE("a narrow kernel that is wrong at a kink is no subgradient") {
  for (const DType dtype : narrow_dtypes) {
    CAPTURE(dtype);
    const auto at_zero = [=](double slope) {
      return kernel(
          relu, [=](T x, T g) { return where(x == 0, g * slope, where(x > 0, g, 0)); }, dtype);
    };
    for (const Tensor& x :
         {zeros({1}), tensor({-1.F, 0.F, 2.F, 0.F}), concat({noise({999}, DType::float32), zeros({1})})}) {
      for (const double slope : {0.0, 0.5, 1.0}) CHECK_THAT(gradcheck(at_zero(slope), x), Passes());
      for (const double slope : {-1.0, 2.0}) CHECK(is(gradcheck(at_zero(slope), x), not_a_subgradient));
    }
    const Unary beyond = kernel(
        largest,
        [](T x, T g) {
          return g * where(x[0] == x[1], cast(tensor({2, -1}), g.dtype()), cast(x == largest(x), g.dtype()));
        },
        dtype);
    CHECK(is(gradcheck(beyond, ones({2})), not_a_subgradient));

    const GradcheckReport all = gradcheck(kernel(largest_under(Ties::all), dtype), tensor({7.F, 7.F, 2.F, 7.F}));
    CHECK(mentions(all.message, {"a constant factor of 3,", "ties = all", "the op kernel([4]) fails"}));
    REQUIRE(all.mismatch);
    CHECK((all.mismatch->actual == 1 && std::abs(all.mismatch->expected - 1.0 / 3) < 0.01));
    CHECK(is(gradcheck(kernel(largest_under(Ties::all), dtype), ones({3000})), not_a_subgradient));
    CHECK(is(gradcheck(kernel(largest, dtype), ones({3000})), right_to_precision));
  }
}

TEST_CASE("a narrow kernel's fault is located, and its cause is named") {
  for (const DType dtype : narrow_dtypes) {
    CAPTURE(dtype);
    const Tensor x = noise({203}, dtype);
    const auto cause_of = [&](double factor) {
      return gradcheck(kernel(tanh, dtype, factor), x).mismatch.value().cause;
    };
    CHECK(cause_of(-1) == GradCause::sign_flipped);
    CHECK(cause_of(2) == GradCause::constant_factor);
    CHECK(cause_of(0) == GradCause::graph_cut);

    const Unary triple = [](T v) { return 3 * v; };
    const Unary skips_last = kernel(
        triple, [](T, T g) { return where(arange(203) < 202, 3 * g, 0); }, dtype);
    const GradMismatch mismatch = gradcheck(skips_last, x).mismatch.value();
    CHECK((mismatch.index == Ints{202} && mismatch.actual == 0 && std::abs(mismatch.expected - 3) < 0.3));

    const Unary scan = [](T v) { return cumsum(v, 0); };
    CHECK(is(gradcheck(kernel(
                           scan, [](T, T g) { return cumsum(g, 0); }, dtype),
                       x),
             wrong_gradient));
    CHECK(is(gradcheck(kernel(
                           sin, [](T v, T) { return cos(v); }, dtype),
                       x),
             upstream_mishandled));
    const Unary careless = kernel(
        sin, [](T v, T g) { return (g.is_contiguous() ? g : flip(g)) * cos(v); }, dtype, Form::refuses);
    CHECK(gradcheck(careless, x).mismatch.value().cause == GradCause::strides_ignored);
  }
}

TEST_CASE("a narrow kernel is decided inside a larger function") {
  for (const DType dtype : narrow_dtypes) {
    CAPTURE(dtype);
    const Tensors inputs{noise({4, 6}, DType::float64), noise({6, 5}, DType::float64, 2) / 2};
    const auto around = [](const Unary& f) { return [=](T x, T w) { return mean(square(f(matmul(x, w)) - 0.3)); }; };
    CHECK(is(gradcheck(around(kernel(sin, dtype)), inputs), right_to_precision));
    const GradcheckReport wrong = gradcheck(around(kernel(sin, dtype, 1.02)), inputs);
    CHECK(is(wrong, wrong_gradient));
    CHECK(wrong.op == "kernel");

    const Unary sine = kernel(sin, dtype);
    const GradcheckReport cut = gradcheck([&](T x) { return sine(x) * detach(x); }, inputs[0]);
    CHECK((cut.verdict == wrong_gradient && cut.op == "detach"));

    const Unary top = kernel(largest_under(Ties::all), dtype);
    const GradcheckReport tie = gradcheck([&](T x) { return top(x * tensor({1.0, 2.0})); }, tensor({2.0, 1.0}));
    CHECK((tie.verdict == not_a_subgradient && tie.op == "kernel"));

    const Unary rectify = kernel(relu, dtype);
    CHECK(is(gradcheck([&](T x) { return rectify(x) - rectify(-x); }, zeros({3})), right_to_precision));
    CHECK(is(gradcheck([&](T x) { return where(x == 0, 0, sine(x)); }, zeros({3})), tape_differs));
  }
}

TEST_CASE("a narrow kernel is decided inside a model") {
  for (const DType dtype : narrow_dtypes) {
    for (const Form form : forms) {
      CAPTURE(dtype, form);
      const Tensor x = noise({6, 4}, dtype);
      const Tensors parameters{variable(noise({5, 4}, dtype, 2) / 2), variable(zeros({5}, dtype)),
                               variable(noise({3, 5}, dtype, 3) / 2)};
      const Tensor labels = tensor({0, 1, 2, 0, 1, 2});
      const auto check = [&](const Unary& f) {
        return gradcheck(
            [&] { return cross_entropy(linear(f(linear(x, parameters[0], parameters[1])), parameters[2]), labels); },
            parameters);
      };
      CHECK(is(check(kernel(relu, dtype, 1, form)), right_to_precision));
      const GradcheckReport wrong = check(kernel(relu, dtype, 1.015, form));
      CHECK((wrong.verdict == wrong_gradient && wrong.op == "kernel"));
    }
  }
}

TEST_CASE("a value that a narrow kernel keeps for its backward is not checked") {
  const CustomOp op(
      "sine",
      [](T x) {
        return Tensors{sin(cast(x, DType::float32)), cos(cast(x, DType::float32))};
      },
      [](const CustomBackward& b) { return cast(b.grad() * b.output(1), b.input().dtype()); });
  CHECK(is(gradcheck([&](T x) { return 2 * op(x); }, tensor({0.3F, 1.F})), right_to_precision));
}

TEST_CASE("a narrow kernel that jumps, or has a narrow domain, is not called wrong") {
  for (const DType dtype : narrow_dtypes) {
    for (const int64_t count : {1, 5, 1000}) {
      CAPTURE(dtype, count);
      const Tensor x = noise({count}, dtype, count);
      for (const Unary& f :
           std::vector<Unary>{floor, [](T v) { return v * floor(v); }, [](T v) { return v - round(v); },
                              [](T v) { return where(v > 0.5, v, 0); }}) {
        const GradcheckReport report = gradcheck(kernel(f, dtype), x);
        CAPTURE(report);
        CHECK_FALSE(report.failed());
      }
      CHECK_THAT(gradcheck(kernel([](T v) { return sqrt(1 - v * v); }, dtype), 0.95 * tanh(x)), Passes());
    }
    CHECK(is(gradcheck(kernel([](T v) { return v + floor(v); }, dtype), ones({2})), jump));
    CHECK(is(gradcheck(kernel(sqrt, dtype), zeros({2})), not_finite));
    const Unary sine = kernel(sin, dtype);
    for (const int64_t count : {2, 2000}) {
      const auto lost = [&](T v) { return (1e17 + cast(sine(v), DType::float64)) - 1e17; };
      CHECK(is(gradcheck(lost, noise({count}, dtype)), too_noisy));
      CHECK_THAT(gradcheck([&](T v) { return (3e4 + sine(v)) - 3e4; }, noise({count}, dtype)), Passes());
    }
  }
}

TEST_CASE("a narrow kernel takes the inputs that any other function does") {
  for (const DType dtype : narrow_dtypes) {
    for (const Form form : forms) {
      CAPTURE(dtype, form);
      const Unary shares = [](T v) { return softmax(v); };
      const Tensor masked = cast(tensor({1.0, -inf, 2.0, -inf, 0.5}), dtype);
      CHECK(is(gradcheck(kernel(shares, dtype, 1, form), masked), right_to_precision));
      CHECK(is(gradcheck(kernel(shares, dtype, 1.1, form), masked), wrong_gradient));
      const Unary sine = kernel(sin, dtype, 1, form);
      CHECK(is(gradcheck(sine, full({}, 0.5, dtype)), right_to_precision));
      CHECK(is(gradcheck(sine, zeros({0, 3}, dtype)), nothing_to_check));
      CHECK(is(gradcheck(sine, cast(tensor({1.0, nan}), dtype)), not_finite));
      const auto two = [&](T x, T index, T) { return Tensors{sine(take(x, index)), 1e-3 * x}; };
      CHECK_THAT(gradcheck(two, {noise({3}, dtype), tensor({2, 2, 0}), ones({2}, dtype)}), Passes());
    }
  }
}

TEST_CASE("a sum that is kept in the narrow float is not called wrong") {
  const Unary one_by_one = [](T v) {
    return detail::visit_dtype(v.dtype(), [&]<class Value>(Value) {
      float total = 0;
      for (const float term : v.to_vector<float>()) total = static_cast<float>(static_cast<Value>(total + term));
      return full({}, total, v.dtype());
    });
  };
  for (const DType dtype : narrow_dtypes) {
    for (const int64_t count : {30, 300, 2000}) {
      const Tensor x = noise({count}, dtype, count);
      const auto check = [&](double factor) {
        return gradcheck(kernel(
                             one_by_one, [=](T v, T g) { return factor * g * ones_like(v); }, dtype),
                         x);
      };
      const GradcheckReport right = check(1);
      CAPTURE(dtype, count, right);
      CHECK_FALSE(right.failed());
      if (dtype == DType::float32) CHECK((right.passed() && check(1.01).failed()));
    }
  }
}

TEST_CASE("what float64 decides about a narrow kernel stands") {
  CHECK(is(gradcheck(kernel(relu, DType::float32), -ones({3})), smooth));
  const Unary sine = kernel(sin, DType::float32, 1, Form::hidden);
  CHECK(is(gradcheck([&](T v) { return v + 1e-6 * sine(v); }, tensor({0.3, 1.0})), smooth));
  CHECK(is(gradcheck(sine, tensor({0.3, 1.0}), {.tolerance = 1e-2}), smooth));
  CHECK(is(gradcheck(with_slope([](T v) { return v + 1; }, 1), tensor({1e-10, 3e-10})), smooth));
  const Unary quantize = with_slope([](T v) { return round(256 * v) / 256; }, 1);
  CHECK(is(gradcheck(quantize, tensor({0.3, 0.7, 0.9})), wrong_gradient));
  for (const double size : {3.0, 200.0})
    CHECK(is(gradcheck(with_slope(round, 1), tensor({0.93, 1.07}) * size), wrong_gradient));
}

TEST_CASE("the second derivative of a narrow kernel is decided") {
  const Tensor x = tensor({0.3F, -1.F, 2.F});
  CHECK(is(gradgradcheck(kernel(
                             sin, [](T v, T g) { return g * cos(v); }, DType::float32),
                         x),
           right_to_precision));
  CHECK(is(gradgradcheck(kernel(
                             sin, [](T v, T g) { return g * cos(detach(v)); }, DType::float32),
                         x),
           wrong_gradient));
}

}  // namespace
}  // namespace subgrad::test
