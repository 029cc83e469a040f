// The edges and the errors of the losses of distances, likelihoods and sequences. Their plain values are in cases/ops.

#include <cmath>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

Tensor loss_gradient(const Tensor& loss, const Tensor& x) { return grad(sum(loss), {x})[0]; }

TEST_CASE("an infinite error has the slope of Huber's line") {
  const Tensor x = variable(tensor({inf, -inf, 0.5}));
  const Tensor losses = huber_loss(x, zeros({3}), {Reduction::none, 2});
  CHECK(same(detach(losses), tensor({inf, inf, 0.125})));
  CHECK(same(loss_gradient(losses, x), tensor({2.0, -2.0, 0.5})));
}

TEST_CASE("a target of probability 0 has no divergence and no gradient") {
  const bool log_target = GENERATE(false, true);
  const Tensor x = variable(tensor({-inf, 0.0}));
  const Tensor target = variable(log_target ? tensor({-inf, 0.0}) : tensor({0.0, 1.0}));
  const Tensor loss = kl_div(x, target, {Reduction::sum, log_target});
  CHECK(loss.item<double>() == 0);
  const Tensors gradients = grad(loss, {x, target});
  CHECK(gradients[0].to_vector<double>() == std::vector<double>{0, -1});
  CHECK(gradients[1].to_vector<double>() == std::vector<double>{0, 1});
}

TEST_CASE("an ignored example need not be finite under class weights") {
  const Tensor x = variable(tensor({{0.0, 0.0}, {nan, inf}}));
  const Tensor labels = tensor({1, -100});
  const Tensor weight = tensor({3.0, 3.0});
  const Tensor smoothed = cross_entropy(x, labels, {.ignore_index = -100, .label_smoothing = 0.5, .weight = weight});
  CHECK(same(detach(smoothed), about(tensor(std::log(2.0)), 1e-15)));
  CHECK(same(loss_gradient(smoothed, x), about(tensor({{0.25, -0.25}, {0.0, 0.0}}), 1e-15)));
  const Tensor picked = nll_loss(x, labels, {.ignore_index = -100, .weight = weight});
  CHECK(same(loss_gradient(picked, x), about(tensor({{0.0, -1.0}, {0.0, 0.0}}), 1e-15)));
}

TEST_CASE("a weighted mean over no example is NaN, and has no gradient") {
  const Tensor x = variable(zeros({2, 2}, DType::float64));
  const Tensor labels = tensor({0, 0});
  const Tensor weight = tensor({1.0, 2.0});
  for (const Tensor& loss : {nll_loss(x, labels, {.ignore_index = 0, .weight = weight}),
                             cross_entropy(x, labels, {.ignore_index = 0, .weight = weight})}) {
    CHECK(std::isnan(loss.item<double>()));
    CHECK(all(loss_gradient(loss, x) == 0).item<bool>());
  }
}

TEST_CASE("an infinite logit on the side of its target has no weighted loss") {
  const Tensor losses = weighted_binary_cross_entropy_with_logits(
      tensor({inf, -inf, inf}), tensor({1.0, 0.0, 0.0}), {.reduction = Reduction::none, .pos_weight = tensor(2.0)});
  CHECK(same(losses, tensor({0.0, 0.0, inf})));
}

TEST_CASE("a zero vector has a cosine of 0, and huge ones have theirs") {
  CHECK(same(cosine_similarity(tensor({{0.F, 0.F}, {3e30F, 4e30F}}), tensor({1e30F, 0.F})),
             about(tensor({0.F, 0.6F}), 1e-6)));
}

TEST_CASE("the CTC probabilities of all targets add up to 1") {
  // Every string of up to 3 labels from {1, 2}, as the binary digits of a number after its leading 1.
  std::vector<int64_t> targets;
  std::vector<int64_t> lengths;
  for (int64_t code = 1; code < 16; ++code) {
    lengths.push_back(static_cast<int64_t>(std::log2(code)));
    for (int digit = 0; digit < 3; ++digit) targets.push_back(1 + (code >> digit & 1));
  }
  const Tensor log_probs =
      broadcast_to(log_softmax(Draw(1).tensor({3, 1, 3}, DType::float64, Fill::noise)), {3, 15, 3});
  const Tensor losses = ctc_loss(log_probs, reshape(tensor(targets), {15, 3}), full({15}, 3, DType::int32),
                                 tensor(lengths), {.reduction = Reduction::none});
  CHECK(same(sum(exp(-losses)), about(tensor(1.0), 1e-14)));
}

TEST_CASE("CTC reads nothing past the lengths, and gives an impossible target no gradient") {
  const Tensor x = variable(tensor({{{-1.0, -2.0}, {-1.0, -2.0}}, {{nan, nan}, {-1.0, -2.0}}}));
  const auto losses = [&](bool zero_infinity) {
    return ctc_loss(x, tensor({{1, -7}, {1, 1}}), tensor({1, 2}), tensor({1, 2}), {0, Reduction::none, zero_infinity});
  };
  CHECK(same(detach(losses(false)), tensor({2.0, inf})));
  CHECK(same(detach(losses(true)), tensor({2.0, 0.0})));
  CHECK(loss_gradient(losses(false), x).to_vector<double>() == std::vector<double>{0, -1, 0, 0, 0, 0, 0, 0});
}

TEST_CASE("the losses name the cause of a bad call") {
  const Tensor x = zeros({2, 3});
  const Tensor labels = tensor({0, 1});
  CHECK(throws<ShapeError>([&] { l1_loss(zeros({3, 1}), zeros({3})); }, {"l1_loss", "both be repeated"}));
  CHECK(throws<ValueError>([&] { huber_loss(x, x, {.delta = 0}); }, {"huber_loss", "delta"}));
  CHECK(throws<ValueError>([&] { smooth_l1_loss(x, x, {.beta = -1}); }, {"beta", "-1"}));
  CHECK(throws<ValueError>([&] { nll_loss(x, tensor({0, -1})); }, {"nll_loss", "label -1", "ignore_index"}));
  CHECK(throws<DTypeError>([&] { nll_loss(x, zeros({2})); }, {"labels", "float32"}));
  CHECK(throws<ShapeError>([&] { cross_entropy(x, labels, {.weight = ones({2})}); }, {"weight", "[3]"}));
  CHECK(throws<ValueError>([&] { kl_div(x, x, {.reduction = Reduction::sum, .batch_mean = true}); }, {"batch_mean"}));
  CHECK(throws<ValueError>([&] { binary_cross_entropy(x + 1.5, x); }, {"1.5", "with_logits"}));
  CHECK(throws<ShapeError>([&] { binary_cross_entropy(x, x, {.weight = ones({2, 2, 3})}); }, {"weight", "[2, 2, 3]"}));
  CHECK(throws<ShapeError>([&] { cosine_embedding_loss(x, x, ones({3})); }, {"target of shape [2]"}));
  const auto ctc = [](int label, int frames) {
    ctc_loss(zeros({2, 1, 3}), full({1, 1}, label, DType::int32), full({1}, frames, DType::int32),
             ones({1}, DType::int32));
  };
  CHECK(throws<ValueError>([&] { ctc(0, 2); }, {"ctc_loss", "holds the blank"}));
  CHECK(throws<ValueError>([&] { ctc(3, 2); }, {"label 3", "3 classes"}));
  CHECK(throws<ValueError>([&] { ctc(1, 5); }, {"length of 5", "0 to 2"}));
}

}  // namespace
}  // namespace subgrad::test
