#include <cmath>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("mse_loss follows each reduction") {
  const Tensor x = tensor<double>({{1, 2}, {4, -1}});
  const Tensor target = tensor({0, 2});
  CHECK(same(mse_loss(x, target, {.reduction = Reduction::none}), tensor<double>({{1, 0}, {16, 9}})));
  CHECK(same(mse_loss(x, target, {.reduction = Reduction::sum}), tensor(26.0)));
  CHECK(same(mse_loss(x, target), tensor(6.5)));
  CHECK(same(mse_loss(tensor<uint8_t>({0}), tensor<uint8_t>({200})), tensor(40000.F)));
}

TEST_CASE("a float16 mean does not overflow on one large error") {
  const Tensor x = cast(tensor({400.F, 0.F, 0.F, 0.F}), DType::float16);
  CHECK(same(mse_loss(x, zeros_like(x)), full({}, 40000, DType::float16)));
}

TEST_CASE("a column of predictions against a row of targets is refused") {
  CHECK(throws<ShapeError>([] { mse_loss(zeros({4, 1}), zeros({4})); }, {"mse_loss", "[4, 1]", "[4, 4]"}));
  CHECK(throws<ShapeError>([] { binary_cross_entropy_with_logits(zeros({4}), zeros({4, 1})); }, {"[4, 4]"}));
}

TEST_CASE("the binary cross-entropy and its slope keep their digits for confident logits") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const Reals logits{0, 2, -2, 60, -60, 60, -1e30L, inf, -inf, inf};
  const Reals targets{0.5, 0.25, 0.25, 1, 0, 0, 1, 1, 0, 0};
  const Real tiny = std::exp(-60.L);
  const Real at_two = std::log1p(std::exp(-2.L));
  const Tensor x = tensor_of(logits, {10}, dtype);
  const auto loss = [&](const Tensor& leaf) {
    return binary_cross_entropy_with_logits(leaf, tensor_of(targets, {10}, dtype), {.reduction = Reduction::none});
  };
  CHECK(computes(
      [&] { return loss(x); },
      within_ulps({std::log(2.L), 1.5 + at_two, 0.5 + at_two, tiny, tiny, 60, 1e30L, 0, 0, inf}, 4, {10}, dtype)));
  const Reals slopes = values_of(gradient_of(loss, x, ones_like(x)));
  CHECK(std::abs(slopes[3] / tiny + 1) < 1e-6);
  CHECK(std::abs(slopes[4] / tiny - 1) < 1e-6);
}

TEST_CASE("the derivatives of the losses match differences") {
  const Tensors pair{tensor<double>({{0, 1.5, -2}, {3, 0, -0.5}}), tensor({0.25, 1.0, 0.0})};
  CHECK(matches_differences([](const Tensors& v) { return mse_loss(v[0], v[1]); }, pair));
  CHECK(matches_differences([](const Tensors& v) { return binary_cross_entropy_with_logits(v[0], v[1]); }, pair));
  const auto against_labels = [](const Tensors& v) {
    return cross_entropy(v[0], tensor({{0, 2}, {1, 2}}), {.ignore_index = 1, .label_smoothing = 0.2});
  };
  CHECK(matches_differences(against_labels, {Draw(1).tensor({2, 3, 2}, DType::float64, Fill::noise)}));
}

TEST_CASE("cross_entropy of labels agrees with that of one-hot probabilities") {
  Draw draw(2);
  for (const int64_t classes : edge_lengths(1024)) {
    if (classes == 0) continue;
    const Tensor x = draw.strided({7, classes}, DType::float32, Fill::noise);
    const Tensor g = draw.strided({7}, DType::float32, Fill::noise);
    const Tensor labels = draw.integers({7}, 0, classes - 1);
    const CrossEntropyOptions options{.label_smoothing = draw.coin() ? 0.3 : 0, .reduction = Reduction::none};
    const auto fused = [&](const Tensor& leaf) { return cross_entropy(leaf, labels, options); };
    const auto composed = [&](const Tensor& leaf) {
      return cast(cross_entropy(cast(leaf, DType::float64), take(eye(classes), labels, 0), options), DType::float32);
    };
    CAPTURE(classes);
    REQUIRE(computes([&] { return fused(x); }, about(composed(x), 1e-6)));
    REQUIRE(has_gradient(fused, x, g, about(gradient_of(composed, x, g), 1e-6)));
  }
}

TEST_CASE("a NaN in an ignored example stays out of the loss and its gradient") {
  const Tensor x = tensor<double>({{nan, inf}, {0, 0}});
  const auto loss = [](const Tensor& leaf) { return cross_entropy(leaf, tensor({-100, 1}), {.ignore_index = -100}); };
  CHECK(same(loss(x), about(tensor(std::log(2.0)), 1e-15)));
  CHECK(has_gradient(loss, x, tensor(1.0), tensor<double>({{0, 0}, {0.5, -0.5}})));
}

TEST_CASE("cross_entropy has the same bits at any thread count") {
  Draw draw(3);
  const Tensor x = draw.tensor({1500, 37}, DType::float32, Fill::noise);
  const Tensor labels = draw.integers({1500}, 0, 36);
  const auto loss = [&](const Tensor& leaf) { return cross_entropy(leaf, labels, {.ignore_index = 3}); };
  CHECK(ignores_thread_count([&] { return loss(x); }));
  CHECK(ignores_thread_count([&] { return gradient_of(loss, x, tensor(1.F)); }));
}

}  // namespace
}  // namespace subgrad::test
