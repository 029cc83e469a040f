#include <cmath>

#include "support/support.hpp"

using namespace subgrad;
using namespace subgrad::test;

TEST_CASE("Dropout drops its share in training, scales the rest, and rests in eval mode") {
  manual_seed(3);
  constexpr int64_t count = 40000;
  Dropout layer(0.25);
  const Tensor x = variable(full({count}, 3, DType::float64));
  const Tensor y = layer(x);
  const Tensor kept = y != 0;
  CHECK(std::abs(mean(kept).item<double>() - 0.75) < 4 * std::sqrt(0.25 * 0.75 / count));
  CHECK(same(y, about(cast(kept, DType::float64) * 4, 1e-15)));
  CHECK(same(grad(sum(y), {x})[0], about(cast(kept, DType::float64) / 0.75, 1e-15)));
  CHECK_FALSE(same(layer(x), y));

  layer.eval();
  CHECK(same(layer(x), x));
}

TEST_CASE("attention drops weights in training only") {
  MultiheadAttention layer(4, 2, {.dropout = 1});
  const Tensor x = randn({3, 2, 4});
  CHECK(same(layer(x), about(zeros({3, 2, 4}), 0)));
  layer.eval();
  CHECK(reduce_min(abs(layer(x))).item<double>() > 0);
}

TEST_CASE("a query that sees no key gives the output bias and finite gradients") {
  const MultiheadAttention layer(4, 2, {.dropout = GENERATE(0.0, 0.5), .batch_first = true});
  const Tensor x = variable(randn({2, 3, 4}));
  const AttentionMasks masks{.causal = true, .key_padding = tensor({{true, false, false}, {true, true, true}})};
  const Tensor y = layer(x, masks);
  CHECK(same(y[1], about(zeros({3, 4}), 0)));
  CHECK(same(y(0, 0), about(zeros({4}), 0)));
  CHECK(same(sum(layer.weights(x, x, masks), {1, 3}), about(tensor({{0.f, 2.f, 2.f}, {0.f, 0.f, 0.f}}), 1e-6)));
  CHECK(same(isfinite(grad(sum(y), {x})[0]), ones({2, 3, 4}, DType::boolean)));
}

TEST_CASE("the padding row starts as zeros and gets no gradient, by either of its indices") {
  const Embedding layer(3, 2, {.padding_index = 1});
  CHECK(same(layer.weight[1], zeros({2})));
  sum(layer(tensor({1, -2, 0, 0}))).backward();
  CHECK(same(layer.weight.grad(), tensor({{2.f, 2.f}, {0.f, 0.f}, {0.f, 0.f}})));
}

TEST_CASE("empty batches and sequences pass through") {
  const Sequential net{Conv2d(1, 2, 3), BatchNorm(2), MaxPool2d(2), Flatten(), Linear(2, 3)};
  CHECK(net(zeros({0, 1, 4, 4})).shape() == Shape{0, 3});
  CHECK(same(net[1].as<BatchNorm>().running_var, ones({2})));
  CHECK(MultiheadAttention(4, 2)(zeros({3, 0, 4})).shape() == Shape{3, 0, 4});

  const Tensor start = randn({2, 5, 2});
  const auto [output, hidden] = GRU(3, 2, {.bidirectional = true})(zeros({0, 5, 3}), start);
  CHECK(output.shape() == Shape{0, 5, 4});
  CHECK(same(hidden, start));
}

TEST_CASE("a recurrent layer has second derivatives") {
  const LSTM layer = cast(LSTM(2, 2), DType::float64);
  CHECK(matches_differences([&](const Tensors& x) { return layer(x[0]).output; }, {randn({3, 2}, DType::float64)}));
}

TEST_CASE("two batches through BatchNorm can share one backward") {
  const BatchNorm layer(2);
  sum(square(layer(randn({4, 2}))) + square(layer(randn({4, 2})))).backward();
  CHECK(layer.num_batches_tracked.item<int>() == 2);
  // Each of the 8 rows adds 2 * weight * normalised^2, whose mean is 2.
  CHECK(same(layer.weight.grad(), about(full({2}, 16), 1e-3)));
}

TEST_CASE("a Sequential gives access to its layers") {
  Sequential net{Linear(2, 3), relu};
  net.add(Linear(3, 1));
  CHECK(net[-1].as<Linear>().weight.shape() == Shape{1, 3});
  net[2] = Linear(3, 4);
  CHECK(net.state()["2.bias"].shape() == Shape{4});
  CHECK(same(Sequential()(ones({2})), ones({2})));
  CHECK(throws<ValueError>([&] { net[3]; }, {"place 3", "3 layers"}));
  CHECK(throws<ValueError>([&] { net[1].as<Linear>(); }, {"function"}));
  CHECK(throws<ValueError>([&] { net[0].as<Dropout>(); }, {"another type"}));
  CHECK(throws<ValueError>([&] { net.add("1", relu); }, {"'1'", "taken"}));
}

TEST_CASE("settings that cannot work are refused by name") {
  CHECK(throws<ValueError>([] { Linear(-1, 2); }, {"Linear", "inputs", "-1"}));
  CHECK(throws<ValueError>([] { Embedding(3, 2, {.padding_index = 3}); }, {"padding_index 3", "3 rows"}));
  CHECK(throws<ValueError>([] { Conv2d(3, 4, 3, {.groups = 2}); }, {"Conv2d", "2 groups", "3 channels"}));
  CHECK(throws<ValueError>([] { Conv1d(3, 4, {3, 3}); }, {"Conv1d", "[3, 3]"}));
  CHECK(throws<ValueError>([] { Conv1d(3, 4, 0); }, {"Conv1d", "kernel", "0"}));
  CHECK(throws<ValueError>([] { (void)LayerNorm(Shape{}); }, {"LayerNorm", "one axis"}));
  CHECK(throws<ValueError>([] { BatchNorm(2, {.momentum = 2}); }, {"BatchNorm", "momentum", "2"}));
  CHECK(throws<ValueError>([] { (void)Dropout(test::nan); }, {"Dropout", "nan"}));
  CHECK(throws<ValueError>([] { MultiheadAttention(6, 4); }, {"4 heads", "width 6"}));
  CHECK(throws<ValueError>([] { LSTM(2, 2, {.layers = 0}); }, {"LSTM", "layers", "0"}));
}

TEST_CASE("inputs that do not fit are refused by name") {
  const Tensor x = ones({3, 2, 4});
  CHECK(throws<ShapeError>([&] { LayerNorm(3, {.affine = false})(x); }, {"LayerNorm", "[3, 2, 4]", "[3]"}));
  CHECK(throws<ShapeError>([&] { RMSNorm({4, 2})(x); }, {"RMSNorm", "[4, 2]"}));
  CHECK(throws<ShapeError>([&] { BatchNorm(3)(x); }, {"BatchNorm", "[batch, 3, ...]"}));
  CHECK(throws<ShapeError>([] { BatchNorm(3)(ones({1, 3})); }, {"BatchNorm", "more than one value"}));
  CHECK(throws<ShapeError>([] { Flatten()(ones({3})); }, {"Flatten", "[3]"}));
  CHECK(throws<ShapeError>([&] { GRU(3, 2)(x); }, {"GRU", "size 3", "[3, 2, 4]"}));
  CHECK(throws<ShapeError>([&] { LSTM(4, 5)(x, {}, ones({1, 1, 5})); }, {"LSTM", "[1, 2, 5]", "[1, 1, 5]"}));

  const MultiheadAttention layer(4, 2);
  CHECK(throws<ShapeError>([&] { layer(ones({4})); }, {"MultiheadAttention", "2 or 3 axes"}));
  CHECK(throws<ShapeError>([&] { layer(x, ones({5, 1, 4}), ones({5, 1, 4})); }, {"key", "[5, 2, 4]", "batch_first"}));
  CHECK(throws<ShapeError>([&] { layer(x, x, ones({5, 2, 4})); }, {"value", "[3, 2, 4]"}));
  CHECK(throws<ShapeError>([&] { layer(x, {.mask = ones({2, 3, 3})}); }, {"mask", "[3, 3]", "[4, 3, 3]"}));
  CHECK(throws<ShapeError>([&] { layer(x, {.key_padding = ones({3, 2})}); }, {"key_padding", "[2, 3]"}));
  CHECK(throws<DTypeError>([&] { layer(x, {.mask = ones({3, 3}, DType::int32)}); }, {"mask", "int32"}));
}

TEST_CASE("a recomputed BatchNorm counts its batch once") {
  const BatchNorm layer(2);
  sum(square(checkpoint(layer, variable(randn({4, 2}))))).backward();
  CHECK(layer.weight.has_grad());
  CHECK(layer.num_batches_tracked.item<int>() == 1);
}
