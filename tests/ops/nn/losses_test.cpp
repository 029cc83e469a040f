#include "support/support.hpp"

namespace subgrad::test {
namespace {

// The expected values are from torch.nn.functional.cross_entropy.

Tensor logits() { return tensor<double>({{1, 2, 0.5}, {-1, 0, 3}, {2, 2, -4}}); }
Tensor labels() { return tensor({1, 0, 2}); }

Verdict has_loss(const Tensor& x, const Tensor& target, const CrossEntropyOptions& options, const Tensor& loss) {
  return computes([&] { return cross_entropy(x, target, options); }, about(loss, 1e-13));
}

TEST_CASE("cross_entropy of labels follows each option") {
  const Tensor x = logits();
  CHECK(has_loss(x, labels(), {}, tensor(3.7415461590403676)));
  CHECK(has_loss(x, labels(), {.reduction = Reduction::sum}, tensor(11.224638477121102)));
  CHECK(has_loss(x, labels(), {.reduction = Reduction::none},
                 tensor({0.4643687841079449, 4.065883903757429, 6.694385789255728})));
  CHECK(has_loss(x, labels(), {.ignore_index = 0}, tensor(3.5793772866818365)));
  CHECK(has_loss(x, tensor({1, -100, 2}), {.ignore_index = -100}, tensor(3.5793772866818365)));
  CHECK(has_loss(x, labels(), {.label_smoothing = 0.2}, tensor(3.419323936818145)));
  CHECK(has_loss(x, labels(), {.ignore_index = 0, .label_smoothing = 0.2}, tensor(3.26271062001517)));
}

TEST_CASE("cross_entropy takes probabilities") {
  const Tensor p = tensor<double>({{0.2, 0.3, 0.5}, {1, 0, 0}, {0.25, 0.25, 0.5}});
  CHECK(has_loss(logits(), p, {}, tensor(3.058212825707034)));
  CHECK(has_loss(logits(), p, {.label_smoothing = 0.2}, tensor(2.8726572701514783)));
}

TEST_CASE("cross_entropy finds the classes on axis 1, or on the only axis") {
  CHECK(has_loss(unsqueeze(logits(), 0), unsqueeze(labels(), 0), {.reduction = Reduction::none},
                 tensor<double>({3.3490122167681866, 0.7586236756795135, 7.079732087672557}, {1, 3})));
  CHECK(has_loss(tensor({1.0, 2.0, 0.5}), tensor(uint8_t{1}), {}, tensor(0.4643687841079449)));
}

TEST_CASE("an ignored example gets no gradient") {
  const Tensor expected = tensor<double>({{0.1156119488111, -0.1857341403941, 0.0701221915830},
                                          {0, 0, 0},
                                          {0.2496905395158, 0.2496905395158, -0.4993810790317}});
  CHECK(has_gradient([](const Tensor& x) { return cross_entropy(x, labels(), {.ignore_index = 0}); }, logits(),
                     tensor(1.0), about(expected, 1e-12)));
}

TEST_CASE("cross_entropy stays finite for huge and masked logits") {
  const Tensor x = tensor<double>({{1e4, 0, -inf}, {-inf, 0, 0}});
  const auto loss = [](const Tensor& leaf) { return cross_entropy(leaf, tensor({1, 2})); };
  CHECK(same(loss(x), about(tensor(5000.34657359028), 1e-13)));
  CHECK(has_gradient(loss, x, tensor(1.0), about(tensor<double>({{0.5, -0.5, 0}, {0, 0.25, -0.25}}), 1e-13)));
}

TEST_CASE("probabilities of no classes have no loss, smoothed or not") {
  for (const double smoothing : {0.0, 0.25})
    CHECK(cross_entropy(zeros({2, 0}), zeros({2, 0}), {.label_smoothing = smoothing}).item<float>() == 0);
}

TEST_CASE("the mean loss of no examples is NaN") {
  CHECK(has_loss(zeros({0, 3}), zeros({0}, DType::int64), {}, full({}, nan)));
  CHECK(has_loss(logits(), tensor({0, 0, 0}), {.ignore_index = 0}, tensor(nan)));
}

}  // namespace
}  // namespace subgrad::test
