// How often right narrow kernels fail and wrong ones pass. The long test prints the figures of docs/gradcheck.md.

#include <algorithm>
#include <iostream>
#include <map>

#include "check/gradcheck/narrow_kernels.hpp"

namespace subgrad::test {
namespace {

using enum GradVerdict;
using T = const Tensor&;
using V = const Tensors&;

/// A maximum or a minimum at a planted tie of three, whose rule gives each tied element `share` of the gradient.
GradcheckReport check_wrong_tie(uint64_t seed, DType dtype) {
  Draw draw(seed);
  const double share = std::vector{1.0, 0.0, 0.5}[seed % 3];
  const double sign = draw.coin() ? 1 : -1;
  const Form form = draw.one_of(forms);
  Tensors inputs = cast_all(draw_inputs(draw, Takes::pair, draw.coin()), dtype);
  if (share != 0.5 && draw.coin()) {
    assign(inputs[1][0][1], inputs[0][0][1]);
    const Gradients rule = [=](V v, T g) {
      const auto part = [&](T a, T b) { return where(a == b, g * share, where(sign * a > sign * b, g, 0)); };
      return Tensors{part(v[0], v[1]), part(v[1], v[0])};
    };
    const Forward forward = [=](V v) { return sign * maximum(sign * v[0], sign * v[1]); };
    return gradcheck(narrow_kernel(forward, rule, dtype, form), inputs, {.seed = seed});
  }
  const Tensor beyond = sign * (reduce_max(sign * inputs[0]) + 0.25);
  for (int64_t i = 0; i < 3; ++i) assign(inputs[0][0][i], beyond);
  const Axes axes = draw.coin() ? all_axes : Axes{1};
  const Forward forward = [=](V v) { return sign * reduce_max(sign * v[0], axes, {.keepdims = true}); };
  const Gradients rule = [=](V v, T g) {
    const Tensor wins = v[0] == forward(v);
    return Tensors{where(wins, where(sum(wins, axes, {.keepdims = true}) > 1, g * share, g), 0)};
  };
  return gradcheck(narrow_kernel(forward, rule, dtype, form), {inputs[0]}, {.seed = seed});
}

/// The right gradient, but zero for the last column of the first input, as if a vector loop had left out its tail.
GradcheckReport check_lost_tail(const NarrowCase& drawn) {
  const Gradients rule = [right = gradients_of(drawn.family.forward)](V v, T g) {
    Tensors gradients = right(v, g);
    const int64_t columns = v[0].shape()[1];
    gradients[0] = where(arange(columns) < columns - 1, gradients[0], 0);
    return gradients;
  };
  return gradcheck(narrow_kernel(drawn.family.forward, rule, drawn.dtype, drawn.form), drawn.inputs,
                   {.seed = drawn.seed});
}

/// Whether that column has a gradient to lose.
bool has_tail(const NarrowCase& drawn) {
  const Tensors inputs = cast_all(drawn.inputs, drawn.dtype);
  const Tensor y = drawn.family.forward(inputs);
  const Tensor upstream = Draw(drawn.seed).tensor(y.shape(), drawn.dtype, Fill::noise);
  const Tensor gradient = transpose(gradients_of(drawn.family.forward)(inputs, upstream)[0]);
  return reduce_max(abs(gradient[gradient.shape()[0] - 1])).item<double>() > 0;
}

TEST_CASE("ordinary narrow kernels pass in few calls, and fail if they are a little off or wrong at a tie") {
  for (const DType dtype : narrow_dtypes) {
    for (uint64_t seed = 0; seed < 60; ++seed) {
      const NarrowCase drawn(seed, dtype);
      CAPTURE(dtype, seed, drawn.family.name);
      int64_t calls = 0;
      CHECK_THAT(drawn.check(1, &calls), Passes());
      CHECK(calls < 3000);
      if (seed >= 30) continue;
      CHECK(is(drawn.check(dtype == DType::float32 ? 1.001 : dtype == DType::float16 ? 1.01 : 1.05), wrong_gradient));
      CHECK(is(check_wrong_tie(seed, dtype), not_a_subgradient));
    }
  }
}

TEST_CASE("rounding that a kernel's value and gradient share is no wrong slope, and a steep tie no wrong kink") {
  for (const uint64_t seed : {702456, 1205646, 902839}) CHECK_THAT(NarrowCase(seed, DType::bfloat16).check(), Passes());
}

template <class Value>
Value quantile(std::vector<Value> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size() - 1))];
}

TEST_CASE("the rates of false alarms and of detection for narrow kernels", "[.long][rates]") {
  constexpr uint64_t first_seed = 1500000;
  for (const DType dtype : narrow_dtypes) {
    std::map<std::string, std::map<GradVerdict, int>> verdicts;
    std::vector<int64_t> calls;
    std::vector<double> precisions;
    for (uint64_t seed = first_seed; seed < first_seed + 3000; ++seed) {
      const NarrowCase drawn(seed, dtype);
      const GradcheckReport report = drawn.check(1, &calls.emplace_back());
      CAPTURE(dtype, seed, drawn.family.name, report);
      CHECK_FALSE(report.failed());
      ++verdicts["right"][report.verdict];
      if (report.precision > 0) precisions.push_back(report.precision);
      if (seed >= first_seed + 300) continue;
      const double sign = seed / 30 % 2 == 0 ? 1 : -1;
      ++verdicts["1% off"][drawn.check(1 + sign * 0.01).verdict];
      ++verdicts["3% off"][drawn.check(1 + sign * 0.03).verdict];
      if (report.precision > 0) ++verdicts["off by its precision"][drawn.check(1 + sign * report.precision).verdict];
      if (has_tail(drawn)) ++verdicts["last column lost"][check_lost_tail(drawn).verdict];
      ++verdicts["wrong at a tie"][check_wrong_tie(seed, dtype).verdict];
    }
    std::cout << name_of(dtype) << "\n  calls: median " << quantile(calls, 0.5) << ", 99th percentile "
              << quantile(calls, 0.99) << ", most " << quantile(calls, 1.0) << "\n  precision: median "
              << quantile(precisions, 0.5) << ", 95th percentile " << quantile(precisions, 0.95) << '\n';
    for (const auto& [kind, counts] : verdicts) {
      std::cout << "  " << kind << ':';
      for (const auto& [verdict, count] : counts) std::cout << ' ' << count << ' ' << verdict;
      std::cout << '\n';
    }
  }
}

}  // namespace
}  // namespace subgrad::test
