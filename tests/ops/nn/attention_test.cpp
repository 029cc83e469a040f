#include "ops/nn/checks.hpp"

namespace subgrad::test {
namespace {

/// The definition, for operands of rank 3.
Tensor attended(const Tensors& in, const AttentionOptions& options) {
  const int64_t heads = in[0].size(0);
  const int64_t queries = in[0].size(1);
  const int64_t width = in[0].size(2);
  const int64_t keys = in[2].size(1);
  const int64_t cols = in[2].size(2);
  const Reals q = values_of(in[0]);
  const Reals k = values_of(in[1], {heads, keys, width});
  const Reals v = values_of(in[2], {heads, keys, cols});
  const Reals mask = options.mask.defined() ? values_of(options.mask, {heads, queries, keys}) : Reals();
  const bool selects = options.mask.defined() && options.mask.dtype() == DType::boolean;
  const Real scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(width)));
  Reals y(heads * queries * cols);
  for (int64_t row = 0; row < heads * queries; ++row) {
    Real total = 0;
    for (int64_t key = 0; key < keys && (!options.causal || key <= row % queries); ++key) {
      if (options.causal_from_end && keys - key < queries - row % queries) break;
      const int64_t source = row / queries * keys + key;
      Real score = mask.empty() || selects ? 0 : mask[row * keys + key];
      for (int64_t i = 0; i < width; ++i) score += q[row * width + i] * k[source * width + i] * scale;
      const Real weight = selects && mask[row * keys + key] == 0 ? 0 : std::exp(score);
      total += weight;
      for (int64_t col = 0; col < cols; ++col) y[row * cols + col] += weight * v[source * cols + col];
    }
    for (int64_t col = 0; col < cols && total > 0; ++col) y[row * cols + col] /= total;
  }
  return tensor_of(y, {heads, queries, cols}, in[0].dtype());
}

void check_attention(const Tensors& in, const AttentionOptions& options, Draw& draw) {
  CAPTURE(in[0].shape(), in[1].shape(), in[2].shape(), in[0].dtype(), options.causal, options.causal_from_end,
          options.mask.defined());
  const auto f = [&](const Tensors& x) { return attention(x[0], x[1], x[2], options); };
  const double tolerance = in[0].dtype() == DType::float64 ? 1e-12 : 2e-5;
  REQUIRE(computes([&] { return f(in); }, about(attended(in, options), tolerance)));
  REQUIRE(rules_agree(f, in, draw, 10 * tolerance));
}

TEST_CASE("attention matches plain loops under every mask, and its rules agree") {
  Draw draw(18);
  for (int trial = 0; trial < 120; ++trial) {
    const int64_t queries = draw.between(0, 9);
    const int64_t keys = draw.between(0, 20);
    const int64_t width = draw.between(0, 5);
    const int64_t shared = draw.between(1, 2);
    const DType dtype = either_float(draw);
    const Tensors in =
        noise(draw, {{2, queries, width}, {shared, keys, width}, {shared, keys, draw.between(0, 5)}}, dtype);
    AttentionOptions options{.causal = draw.coin()};
    options.causal_from_end = trial % 4 == 0;
    if (draw.coin()) options.scale = draw.unit() - 0.5;
    const Shape mask = draw.one_of(std::vector<Shape>{{queries, keys}, {2, 1, keys}, {queries, 1}, {}});
    if (trial % 3 != 0) options.mask = draw.strided(mask, trial % 3 == 1 ? DType::boolean : dtype, Fill::noise);
    check_attention(in, options, draw);
  }
}

TEST_CASE("attention matches plain loops across its blocks of queries") {
  Draw draw(19);
  for (const auto& [queries, keys] : {std::pair(96, 96), std::pair(203, 70), std::pair(97, 150)}) {
    const Tensors in = noise(draw, {{1, queries, 3}, {1, keys, 3}, {1, keys, 2}}, either_float(draw));
    check_attention(in, {.causal = true}, draw);
    check_attention(in, {.causal_from_end = true}, draw);
    check_attention(in, {.mask = draw.tensor({queries, keys}, DType::boolean, Fill::noise)}, draw);
  }
}

TEST_CASE("interleaved heads are read in place, and join again without a copy") {
  Draw draw(20);
  const Tensor packed = draw.tensor({5, 3, 2, 4}, DType::float32, Fill::noise);
  Tensors in;
  for (int64_t i = 0; i < 3; ++i) in.push_back(transpose(squeeze(slice(packed, 1, i, i + 1), 1), 0, 1));
  check_attention(in, {.causal = true}, draw);
  CHECK(transpose(attention(in[0], in[1], in[2]), 0, 1).is_contiguous());
}

TEST_CASE("attention survives large scores, and shows a NaN only to the queries that see its key") {
  const Tensor k = tensor<double>({1000, 2000, nan}, {3, 1});
  const Tensor v = tensor<double>({1, 2, 3}, {3, 1});
  CHECK(computes([&] { return attention(v, k, v, {.causal = true}); }, tensor<double>({1, 2, nan}, {3, 1})));
}

TEST_CASE("attention has first and second derivatives, for an added mask too") {
  Draw draw(21);
  const Tensor blinding = tensor({{true, true, false}, {false, false, false}});
  CHECK(matches_differences(
      [](const Tensors& x) {
        return attention(x[0], x[1], x[2], {true, x[3], 0.2});
      },
      noise(draw, {{2, 2, 2}, {3, 2}, {3, 1}, {3}})));
  CHECK(matches_differences(
      [&](const Tensors& x) {
        return attention(x[0], x[1], x[2], {false, blinding, 0.2});
      },
      noise(draw, {{2, 2}, {3, 2}, {3, 1}})));
}

TEST_CASE("attention has the same bits at any thread count") {
  Draw draw(22);
  CHECK(repeats_on_threads([](const Tensors& x) { return attention(x[0], x[1], x[2], {.causal = true}); },
                           noise(draw, {{5, 70, 8}, {70, 8}, {5, 70, 8}}, DType::float32)));
}

TEST_CASE("attention names the input at fault") {
  const Tensor x = ones({3, 2});
  CHECK(throws<ShapeError>([&] { attention(x, ones({3, 4}), x); }, {"attention", "[3, 4]"}));
  CHECK(throws<ShapeError>([&] { attention(x, x, x, {.mask = ones({2, 3, 3})}); }, {"mask", "[2, 3, 3]"}));
  CHECK(throws<ShapeError>([&] { attention(x, x, x, {.mask = ones({2})}); }, {"[2]", "[3, 3]"}));
  CHECK(throws<DTypeError>([&] { attention(x, x, x, {.mask = ones({3}, DType::int32)}); }, {"mask", "int32"}));
  CHECK(throws<ValueError>([&] { attention(x, x, x, {.scale = nan}); }, {"scale"}));
}

TEST_CASE("grouped heads give what repeated keys and values do") {
  Draw draw(20);
  const Tensors in = noise(draw, {{2, 6, 3, 4}, {2, 2, 5, 4}, {1, 2, 5, 3}});
  const Tensor heads = tensor({0, 0, 0, 1, 1, 1});
  for (const Shape& shape : {Shape{5}, Shape{6, 3, 5}, Shape{2, 1, 1, 5}}) {
    const Tensor mask = draw.tensor(shape, DType::float64, Fill::noise);
    const auto grouped = [&](const Tensors& x) { return attention(x[0], x[1], x[2], {.mask = mask, .grouped = true}); };
    CHECK(same(grouped(in),
               about(attention(in[0], take(in[1], heads, 1), take(in[2], heads, 1), {.mask = mask}), 1e-13)));
    CHECK(rules_agree(grouped, in, draw, 1e-11));
  }
  const Tensor interleaved = transpose(ones({2, 3, 6, 4}, DType::float64), 1, 2);
  CHECK(transpose(attention(interleaved, in[1], in[2], {.grouped = true}), 1, 2).is_contiguous());
  CHECK(throws<ShapeError>([&] { attention(in[0], in[1], in[2]); }, {"attention", "set grouped"}));
  CHECK(throws<ShapeError>([&] { attention(slice(in[0], 1, 1), in[1], in[2], {.grouped = true}); },
                           {"divides", "[2, 5, 3, 4]"}));
}

TEST_CASE("grouped attention with no query heads is empty") {
  for (const int64_t key_heads : {0, 1, 2}) {
    const Tensor q = ones({2, 0, 3, 4}), k = variable(ones({2, key_heads, 5, 4}));
    const Tensor y = attention(q, k, k, {.mask = ones({1, 3, 5}), .grouped = true});
    CHECK(y.shape() == Shape{2, 0, 3, 4});
    sum(y).backward();
    CHECK(same(k.grad(), zeros(k.shape())));
  }
  const Tensor none = ones({0, 5, 4});
  CHECK(throws<ShapeError>([&] { attention(ones({2, 3, 4}), none, none, {.grouped = true}); }, {"divides"}));
}

TEST_CASE("the gradients of attention have the same bits when threads share a head") {
  Draw draw(21);
  const auto f = [](const Tensors& x) { return attention(x[0], x[1], x[2], {.causal_from_end = true}); };
  for (const int64_t heads : {1, 2})
    CHECK(repeats_on_threads(f, noise(draw, {{heads, 250, 17}, {heads, 601, 17}, {heads, 601, 9}}, DType::float32)));
}

}  // namespace
}  // namespace subgrad::test
