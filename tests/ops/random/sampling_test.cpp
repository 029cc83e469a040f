#include <cmath>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// Whether `hits` holds about as often as `probability` says: within five standard deviations.
bool has_frequency(const Tensor& hits, double probability) {
  const double deviation = std::sqrt(probability * (1 - probability) / static_cast<double>(hits.numel()));
  return std::abs(mean(cast(hits, DType::float64)).item<double>() - probability) <= 5 * deviation;
}

TEST_CASE("dropout zeroes a share p and scales the rest") {
  manual_seed(1);
  const Tensor y = dropout(full({100000}, 3, GENERATE(from_range(float_dtypes))), 0.25);
  CHECK(has_frequency(y == 0, 0.25));
  CHECK(same(where(y == 0, 4, y), full_like(y, 4)));
  CHECK(has_frequency(logical_and(slice(y, 0, 0, {}, 2) == 0, slice(y, 0, 1, {}, 2) == 0), 0.0625));
}

TEST_CASE("dropout repeats from the stream on any ISA, layout and thread count, and moves it on") {
  const Tensor x = Draw(1).tensor({300, 301}, DType::float32, Fill::noise);
  const auto seeded = [](const Tensor& values) {
    manual_seed(2);
    return dropout(values, 0.3);
  };
  const Tensor first = seeded(x);
  CHECK_FALSE(same(dropout(x, 0.3), first));
  CHECK(computes([&] { return seeded(placed(x, Placement::permuted)); }, first));
  CHECK(ignores_thread_count([&] { return seeded(x); }));
}

TEST_CASE("the gradient of dropout goes through the same mask") {
  const auto seeded = [](const Tensor& x) {
    manual_seed(3);
    return dropout(x, 0.4);
  };
  const Tensor x = Draw(2).tensor({3, 7}, DType::float64, Fill::noise);
  CHECK(matches_differences([&](const Tensors& v) { return seeded(v[0]); }, {x}));
  CHECK(has_gradient(seeded, x, full_like(x, inf), where(seeded(x) == 0, 0, full_like(x, inf))));
}

TEST_CASE("dropout at its limits draws nothing") {
  const Tensor x = tensor({1.0, inf, nan});
  const RandomState before = random_state();
  CHECK(same(dropout(x, 0), x));
  CHECK(same(dropout(x, 0.5, {.training = false}), x));
  CHECK(same(dropout(x, 1), zeros_like(x)));
  CHECK(random_state() == before);
  CHECK(throws<ValueError>([&] { dropout(x, 1.5); }, {"dropout", "1.5"}));
  CHECK(throws<ValueError>([&] { dropout(x, nan); }, {"nan"}));
  CHECK(throws<DTypeError>([] { dropout(tensor({1})); }, {"int32"}));
}

TEST_CASE("multinomial draws in proportion to weights of any size") {
  manual_seed(4);
  const Tensor weights = tensor({0.0, 1.0, 3.0, 0.0, 4.0, 0.0}) * GENERATE(1.0, 4e307, 5e-324);
  const Tensor repeated = multinomial(weights, 20000, {.replacement = true});
  const Tensor distinct = multinomial(broadcast_to(weights, {20000, 6}), 2);
  const Tensor first = slice(distinct, 1, 0, 1);
  const Tensor second = slice(distinct, 1, 1);
  const double shares[] = {0, 0.125, 0.375, 0, 0.5, 0};
  for (int index = 0; index < 6; ++index) {
    CHECK(has_frequency(repeated == index, shares[index]));
    CHECK(has_frequency(first == index, shares[index]));
  }
  CHECK(has_frequency(first == second, 0));
  CHECK(has_frequency(logical_and(first == 4, second == 2), 0.5 * 0.75));
}

TEST_CASE("multinomial keeps the leading axes, and repeats at any thread count") {
  CHECK(same(multinomial(tensor({{0, 2}, {5, 0}}), 1), tensor<int64_t>({{1}, {0}})));
  CHECK(multinomial(ones({0, 3}), 2).shape() == Shape{0, 2});
  CHECK(multinomial(ones({3}), 0).shape() == Shape{0});
  const bool replacement = GENERATE(false, true);
  CHECK(ignores_thread_count([&] {
    manual_seed(5);
    return multinomial(ones({500, 20}), 5, {.replacement = replacement});
  }));
}

TEST_CASE("multinomial refuses weights that it cannot draw from") {
  CHECK(throws<ValueError>([] { multinomial(tensor({1.0, -0.5}), 1); }, {"multinomial", "-0.5"}));
  CHECK(throws<ValueError>([] { multinomial(tensor({1.0, nan}), 1); }, {"nan"}));
  CHECK(throws<ValueError>([] { multinomial(tensor({1.0, inf}), 1); }, {"inf"}));
  CHECK(throws<ValueError>([] { multinomial(tensor({1.0, 0.0}), 2); }, {"has 1", "at least 2"}));
  CHECK(throws<ValueError>([] { multinomial(zeros({2, 0}), 1, {.replacement = true}); }, {"has 0"}));
  CHECK(throws<ValueError>([] { multinomial(ones({2}), -1); }, {"-1"}));
  CHECK(throws<ShapeError>([] { multinomial(tensor(1.0), 1); }, {"scalar"}));
}

}  // namespace
}  // namespace subgrad::test
