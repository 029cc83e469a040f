#include "support/support.hpp"

namespace subgrad::test {
namespace {

constexpr DType f64 = DType::float64;

TEST_CASE("filter_logits keeps the likeliest tokens, and all that tie with one") {
  const Tensor logits = log(tensor({{0.1, 0.4, 0.2, 0.3}, {0.25, 0.25, 0.1, 0.4}}));
  const auto kept = [&](const SamplingOptions& options) {
    return isfinite(filter_logits(logits, options)).to_vector<int>();
  };
  CHECK(kept({.top_k = 2}) == std::vector{0, 1, 0, 1, 1, 1, 0, 1});
  CHECK(kept({.top_k = 9}) == std::vector(8, 1));
  CHECK(kept({.top_p = 0.71}) == std::vector{0, 1, 1, 1, 1, 1, 0, 1});
  CHECK(kept({.top_p = 0}) == std::vector{0, 1, 0, 0, 0, 0, 0, 1});
  CHECK(kept({.temperature = 0}) == kept({.top_p = 0.3}));
  // After top_k the first row has 4/7 and 3/7, and at half the temperature its best has 16/30.
  CHECK(kept({.top_k = 2, .top_p = 0.55}) == std::vector{0, 1, 0, 0, 1, 1, 0, 1});
  CHECK(kept({.temperature = 0.5, .top_p = 0.52}) == kept({.top_k = 1}));
  CHECK(throws<ValueError>([&] { filter_logits(logits, {.top_k = 0}); }, {"top_k"}));
  CHECK(throws<ShapeError>([] { sample_tokens(ones({2, 0})); }, {"no token"}));
}

TEST_CASE("sample_tokens draws the kept tokens in their proportions") {
  manual_seed(1);
  const Tensor logits = broadcast_to(log(tensor({0.1F, 0.4F, 0.2F, 0.3F})), {6000, 4});
  CHECK(
      same(bincount(sample_tokens(logits, {.top_p = 0.6})) / 6000, about(tensor({0.F, 4 / 7.F, 0.F, 3 / 7.F}), 0.015)));
  CHECK(same(sample_tokens(tensor({1.F, 3e38F, 2.F}), {.temperature = 1e-50}), tensor(int64_t{1})));
  CHECK(same(sample_tokens(tensor({{1.F, 3.F, 3.F}}), {.temperature = 0}), tensor({int64_t{1}})));
}

TEST_CASE("linear_cross_entropy is the cross-entropy of the logits, to the second order, at any block") {
  Draw draw(1);
  const Tensors inputs{variable(draw.tensor({2, 3, 4}, f64, Fill::noise)),
                       variable(draw.tensor({11, 4}, f64, Fill::noise)), variable(draw.tensor({11}, f64, Fill::noise))};
  const Tensor labels = tensor({{10, 0, -100}, {4, 3, 4}});
  const auto derivatives = [&](const Tensor& loss) {
    Tensors all{flatten(loss)};
    for (const Tensor& g : grad(sum(square(loss)), inputs, {.create_graph = true})) all.push_back(flatten(g));
    for (const Tensor& g : grad(sum(square(concat(all))), inputs)) all.push_back(flatten(g));
    return detach(concat(all));
  };
  const int64_t block = GENERATE(1, 4, 50);
  const double smoothing = GENERATE(0.0, 0.2);
  for (const Reduction reduction : {Reduction::mean, Reduction::sum, Reduction::none}) {
    const Tensor logits = reshape(linear(inputs[0], inputs[1], inputs[2]), {6, 11});
    const Tensor ours =
        linear_cross_entropy(inputs[0], inputs[1], labels, {inputs[2], -100, smoothing, reduction, block});
    CHECK(same(derivatives(ours),
               about(derivatives(cross_entropy(logits, flatten(labels), {-100, smoothing, reduction})), 1e-11)));
  }
}

TEST_CASE("linear_cross_entropy holds at its edges") {
  const Tensor x = variable(tensor({{1.0, 0.0}, {nan, inf}}));
  const Tensor weight = variable(tensor({{0.0, 1.0}, {std::log(3.0), 1.0}, {5.0, 1.0}}));
  const LinearCrossEntropyOptions options{.bias = tensor({0.0, 0.0, -inf}), .ignore_index = 7, .block = 1};
  const Tensor loss = linear_cross_entropy(x, weight, tensor({0, 7}), options);
  CHECK(same(loss, about(tensor(std::log(4.0)), 1e-15)));
  CHECK(same(grad(loss, {weight})[0], about(tensor({{-0.75, 0.0}, {0.75, 0.0}, {0.0, 0.0}}), 1e-15)));
  CHECK(isnan(linear_cross_entropy(x, weight, tensor({7, 7}), options)).item<bool>());
  CHECK(throws<ValueError>([&] { linear_cross_entropy(x, weight, tensor({0, 3})); }, {"label 3", "3 classes"}));
  CHECK(throws<ShapeError>([&] { linear_cross_entropy(x, weight, tensor({0})); }, {"linear_cross_entropy", "[2, 2]"}));
}

TEST_CASE("dropout in attention drops the weights that plain attention has") {
  Draw draw(2);
  const Tensor q = draw.tensor({2, 4, 3, 5}, f64, Fill::noise);
  const Tensor k = draw.tensor({2, 2, 6, 5}, f64, Fill::noise);
  // With these values the result is the weights.
  const Tensor v = broadcast_to(eye(6, f64), {2, 2, 6, 6});
  AttentionOptions options = GENERATE(
      AttentionOptions{.causal = true, .scale = 0.3}, AttentionOptions{.causal_from_end = true},
      AttentionOptions{.mask = tensor({true, false, true}, {3, 1})}, AttentionOptions{.mask = arange(6) * 0.5});
  options.grouped = true;
  const Tensor weights = attention(q, k, v, options);
  options.dropout = 0.25;
  const auto dropped = [&](const Tensors& x) {
    manual_seed(3);
    return attention(x[0], x[1], v, options);
  };
  const Tensor ours = dropped({q, k});
  manual_seed(3);
  CHECK(same(ours, about(dropout(weights, 0.25), 1e-14)));
  CHECK(matches_differences(dropped, {q, k}));
  CHECK(throws<ValueError>([&] { attention(q, q, q, {.dropout = -1}); }, {"attention", "dropout"}));
}

}  // namespace
}  // namespace subgrad::test
