#include <cmath>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

Tensor noise(const Shape& shape, uint64_t seed = 1, DType dtype = DType::float64) {
  return Draw(seed).tensor(shape, dtype, Fill::noise);
}

TEST_CASE("Rotary turns each pair by its position times its frequency") {
  const bool interleaved = GENERATE(false, true);
  const Tensor x = noise({2, 3, 4, 8});
  const Tensor positions = tensor({{0., 1., 2., 3.}, {7., 8., 9., 1000.}});
  Reals turned = values_of(x);
  const Reals given = turned;
  const Reals places = values_of(positions);
  for (int64_t row = 0; row < 24; ++row) {
    for (int64_t pair = 0; pair < 3; ++pair) {
      const Real angle = places[row / 12 * 4 + row % 4] * std::pow(500.L, -pair / 3.L);
      const int64_t first = 8 * row + (interleaved ? 2 * pair : pair);
      const int64_t second = first + (interleaved ? 1 : 3);
      turned[first] = given[first] * std::cos(angle) - given[second] * std::sin(angle);
      turned[second] = given[first] * std::sin(angle) + given[second] * std::cos(angle);
    }
  }
  const Tensor expected = tensor_of(turned, x.shape(), DType::float64);
  const RotaryOptions options{.base = 500, .interleaved = interleaved};
  CHECK(same(Rotary(positions, 6, options)(x), about(expected, 1e-11)));
  const Rotary from_zero(arange(4), 6, options);
  CHECK(same(from_zero(x[0]), about(expected[0], 1e-6)));
  CHECK(from_zero(cast(x, DType::bfloat16)).dtype() == DType::bfloat16);
  CHECK(gradcheck(from_zero, x(0, 0)).passed());
}

TEST_CASE("Rotary takes frequencies of the user's, and refuses what does not fit") {
  const Rotary quarter(tensor({1}), 2, {.frequencies = tensor({std::acos(0.)})});
  CHECK(same(quarter(tensor({{1., 2.}})), about(tensor({{-2., 1.}}), 1e-15)));
  CHECK(throws<ValueError>([] { Rotary(arange(2), 3); }, {"Rotary", "even"}));
  CHECK(throws<ShapeError>([] { Rotary(arange(2), 4, {.frequencies = ones({4})}); }, {"frequencies", "[2]"}));
  CHECK(throws<ShapeError>([] { Rotary(arange(2), 4)(ones({3, 4})); }, {"[..., 2, 4 or more]", "[3, 4]"}));
}

TEST_CASE("decoding with a cache gives the rows of one causal pass") {
  const Tensor q = noise({2, 4, 40, 6}, 1);
  const Tensor k = noise({2, 2, 40, 6}, 2);
  const Tensor v = noise({2, 2, 40, 3}, 3);
  const Rotary all(arange(40), 6);
  const Tensor whole = attention(all(q), all(k), v, {.causal = true, .grouped = true});
  KeyValueCache cache;
  for (int64_t count = 5; cache.size() < 40; count = 1 + cache.size() % 2) {
    const int64_t first = cache.size();
    const auto part = [&](const Tensor& x) { return slice(x, 2, first, first + count); };
    const Rotary rotate(arange(first, first + part(q).size(2)), 6);
    const auto [keys, values] = cache.append(rotate(part(k)), part(v));
    REQUIRE(same(attention(rotate(part(q)), keys, values, {.causal_from_end = true, .grouped = true}),
                 about(part(whole), 1e-12)));
  }
}

TEST_CASE("a cache grows in place, but never changes what a copy of it or an earlier result holds") {
  const auto one = [](double value) { return full({1, 1, 1}, value); };
  const auto address = [](const KeysAndValues& all) { return all.keys(0, 0).data<float>(); };
  KeyValueCache cache;
  const float* const first = address(cache.append(one(1), one(1)));
  CHECK(address(cache.append(one(2), one(2))) == first);

  KeyValueCache branch = cache;
  const Tensor earlier = cache.append(one(3), one(3)).keys;
  CHECK(branch.append(one(4), one(4)).keys.to_vector<float>() == std::vector<float>{1, 2, 4});
  cache.truncate(1);
  CHECK(cache.append(one(5), one(5)).values.to_vector<float>() == std::vector<float>{1, 5});
  CHECK(earlier.to_vector<float>() == std::vector<float>{1, 2, 3});
}

TEST_CASE("a cache selects rows, passes gradients on, and refuses what does not fit") {
  const Tensor x = variable(tensor({{{1.F}}, {{2.F}}}));
  KeyValueCache cache;
  cache.append(x * 3, x);
  cache.select(tensor({1, 1, 0}));
  const Tensor keys = cache.append(zeros({3, 1, 1}), zeros({3, 1, 1})).keys;
  CHECK(keys.to_vector<float>() == std::vector<float>{6, 0, 6, 0, 3, 0});
  CHECK(same(grad(sum(keys), {x})[0], tensor({{{3.F}}, {{6.F}}})));
  CHECK(throws<ValueError>([&] { cache.append(x, x); }, {"keys", "[2, 1, 1]", "[3, 2, 1]"}));
  CHECK(throws<ValueError>([&] { cache.truncate(3); }, {"3", "holds 2"}));
  cache.truncate(0);
  CHECK(cache.append(ones({4, 5}), ones({4, 2})).values.shape() == Shape{4, 2});
}

TEST_CASE("LoraLinear starts as its layer, trains only the update, and merges it") {
  const Linear layer(2, 2);
  LoraLinear lora(layer, {.rank = 1, .alpha = 3});
  const Tensor x = tensor({{1.F, 10.F}});
  CHECK(same(lora(x), layer(x)));
  CHECK(lora.state().names() == std::vector<std::string>{"weight", "bias", "lora_A.weight", "lora_B.weight"});
  {
    const NoGrad no_grad;
    assign(lora.lora_a.weight, tensor({{1, 2}}));
    assign(lora.lora_b.weight, tensor({{1}, {-1}}));
  }
  const Expected expected = about(layer(x) + tensor({63.F, -63.F}), 1e-6);
  CHECK(same(lora(x), expected));
  CHECK(same(lora.merged()(x), expected));
  sum(lora(x)).backward();
  CHECK(!layer.weight.has_grad());
  CHECK(same(lora.lora_b.weight.grad(), tensor({{63.F}, {63.F}})));
}

TEST_CASE("LoraLinear refuses an alpha that would turn its first update into NaN") {
  for (const double alpha : {1e308, -1e39, std::nan("")})
    CHECK(throws<ValueError>([&] { LoraLinear(Linear(2, 2), {.alpha = alpha}); }, {"alpha must be finite"}));
}

TEST_CASE("LoraLinear keeps its update in float32 beside a half layer") {
  const LoraLinear lora(cast(Linear(4, 3), DType::bfloat16));
  CHECK(lora.lora_a.weight.dtype() == DType::float32);
  CHECK(lora(ones({4}, DType::bfloat16)).dtype() == DType::bfloat16);
  CHECK(lora.merged().weight.dtype() == DType::bfloat16);
  CHECK(throws<ValueError>([] { LoraLinear(Linear(2, 2), {.rank = 0}); }, {"LoraLinear", "rank"}));
}

}  // namespace
}  // namespace subgrad::test
