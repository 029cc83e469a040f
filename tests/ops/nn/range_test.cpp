// Layers and losses at confident predictions, at huge and tiny values, and over long sums.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/kernels/launch.hpp>

#include <cfenv>
#include <cfloat>
#include <cmath>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

Expected close_to(const Reals& values, const Shape& shape, DType dtype = DType::float32) {
  return within_ulps(values, detail::compute_dtype(dtype) == dtype ? 16 : 1, shape, dtype);
}

TEST_CASE("a confident prediction keeps its loss and its gradient") {
  const detail::ScopedValue composes(detail::kernels::composes_everything, GENERATE(false, true));
  const DType dtype = GENERATE(DType::bfloat16, DType::float32, DType::float64);
  const int64_t classes = GENERATE(2, 19);
  const int64_t label = GENERATE_COPY(0, classes - 1);
  CAPTURE(dtype, classes, label);
  // The label leads by 40.
  const Real total = 1 + (classes - 1) * std::exp(-40.0L);
  const Real other = std::exp(-40.0L) / total;
  const Real loss = std::log1p((classes - 1) * std::exp(-40.0L));
  const auto row = [&](Real at_label, Real elsewhere) {
    Reals values(classes, elsewhere);
    values[label] = at_label;
    return values;
  };
  const Tensor x = tensor_of(row(0, -40), {classes}, dtype);
  const Tensor chosen = tensor_of(row(1, 0), {classes}, dtype);
  const Tensor one = ones({}, dtype);
  const Expected slopes = close_to(row(-(classes - 1) * other, other), {classes}, dtype);

  const auto by_label = [&](const Tensor& v) { return cross_entropy(v, tensor(label)); };
  const auto by_probabilities = [&](const Tensor& v) { return cross_entropy(v, chosen); };
  CHECK(computes([&] { return by_label(x); }, close_to({loss}, {}, dtype)));
  CHECK(computes([&] { return by_probabilities(x); }, close_to({loss}, {}, dtype)));
  CHECK(computes([&] { return logsumexp(x); }, close_to({loss}, {}, dtype)));
  CHECK(has_gradient(by_label, x, one, slopes));
  CHECK(has_gradient(by_probabilities, x, one, slopes));
  CHECK(has_gradient([](const Tensor& v) { return log_softmax(v); }, x, -chosen, slopes));
  CHECK(has_gradient([](const Tensor& v) { return softmax(v); }, x, -chosen, slopes));
  const auto attended = [&](const Tensor& keys) {
    return attention(ones({1, 1}, dtype), unsqueeze(keys, 1), unsqueeze(chosen, 1));
  };
  CHECK(has_gradient(attended, x, -ones({1, 1}, dtype), slopes));
}

TEST_CASE("the norm layers do not mind a variance that is out of range") {
  const detail::ScopedValue composes(detail::kernels::composes_everything, GENERATE(false, true));
  const auto [dtype, size] = GENERATE(table<DType, Real>({{DType::float32, 0x1p66},
                                                          {DType::float32, 0x1p-90},
                                                          {DType::bfloat16, 0x1p125},
                                                          {DType::float64, 0x1p600},
                                                          {DType::float64, 0x1p-600}}));
  CAPTURE(dtype, size);
  // The mean is 0, and the variance is 5 times the square of the size.
  const Tensor x = tensor_of({-3 * size, -size, size, 3 * size}, {4}, dtype);
  const Real root = std::sqrt(5.0L);
  const Tensor upstream = tensor_of({size, 0, 0, 0}, {4}, dtype);
  const Expected unit = close_to({-3 / root, -1 / root, 1 / root, 3 / root}, {4}, dtype);
  const Expected centred = close_to({0.3L / root, -0.4L / root, -0.1L / root, 0.2L / root}, {4}, dtype);

  const auto by_layer = [](const Tensor& v) { return layer_norm(v, {}, {}, {.eps = 0}); };
  const auto by_rms = [](const Tensor& v) { return rms_norm(v, {}, {.eps = 0}); };
  const auto by_batch = [](const Tensor& v) {
    return squeeze(batch_norm(unsqueeze(v, 1), {}, {}, {}, {}, {.eps = 0, .training = true}));
  };
  CHECK(computes([&] { return by_layer(x); }, unit));
  CHECK(computes([&] { return by_rms(x); }, unit));
  CHECK(computes([&] { return by_batch(x); }, unit));
  CHECK(has_gradient(by_layer, x, upstream, centred));
  CHECK(has_gradient(by_batch, x, upstream, centred));
  CHECK(has_gradient(by_rms, x, upstream,
                     close_to({0.55L / root, -0.15L / root, 0.15L / root, 0.45L / root}, {4}, dtype)));
  CHECK(computes([&] { return stddev(x); }, close_to({root * size}, {}, dtype)));
}

TEST_CASE("a norm layer takes the largest floats, constant or far from their mean") {
  const detail::ScopedValue composes(detail::kernels::composes_everything, GENERATE(false, true));
  CHECK(computes([] { return layer_norm(full({7}, FLT_MAX)); }, zeros({7})));
  const Real root = std::sqrt(3.0L);
  CHECK(computes(
      [] {
        return layer_norm(tensor({-FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX}));
      },
      close_to({-root, 1 / root, 1 / root, 1 / root}, {4})));
}

TEST_CASE("a mean is right though a term or a total is out of range") {
  CHECK(computes([] { return mse_loss(tensor({0x1p64F, 0.F, 0.F, 0.F}), zeros({4})); }, tensor(0x1p126F)));
  CHECK(computes([] { return avg_pool2d(full({2, 4}, 0x1p127), 2); }, full({1, 2}, 0x1p127)));
  CHECK(has_gradient([](const Tensor& x) { return norm(x); }, tensor_of({45000, 60000}, {2}, DType::float16),
                     ones({}, DType::float16), close_to({0.6L, 0.8L}, {2}, DType::float16)));
}

/// Whether each element is the sum of `count` terms of 0.1F, within `bound` of it.
Verdict sums_tenths(detail::FunctionRef<Tensor()> compute, int64_t count, double bound) {
  const Shape shape = compute().shape();
  const Real exact = Real{0.1F} * count;
  return computes(compute, {Reals(numel(shape), exact), std::vector(numel(shape), bound * static_cast<double>(exact)),
                            shape, DType::float32});
}

TEST_CASE("a long product stays within its bound, for each method") {
  const auto [rows, depth, cols] = GENERATE(table<int64_t, int64_t, int64_t>(
      {{1, 3'000'001, 1}, {1, 400'000, 5}, {5, 400'000, 1}, {2, 1'500'000, 2}, {3, 16'384, 256}}));
  for (const bool turned : {false, true}) {
    CAPTURE(rows, depth, cols, turned);
    // In a batch or with a bias, the sum is not shared among threads.
    const Tensor a = turned ? transpose(full({2, depth, rows}, 0.1)) : full({2, rows, depth}, 0.1);
    const Tensor b = turned ? transpose(ones({cols, depth})) : ones({depth, cols});
    const Tensor bias = zeros({cols});
    CHECK(sums_tenths([&] { return matmul(a[0], b); }, depth, 1e-5));
    CHECK(sums_tenths([&] { return matmul(a, unsqueeze(b, 0)); }, depth, 1e-5));
    CHECK(sums_tenths([&] { return linear(a[0], transpose(b), bias); }, depth, 1e-5));
  }
}

TEST_CASE("other long sums do not drift either") {
  constexpr int64_t count = 300'000;
  const Tensor first = zeros({count}, DType::int64);
  CHECK(sums_tenths([&] { return scatter_add(zeros({1}), first, full({count}, 0.1), 0); }, count, 2e-6));
  const auto lookup = [&](const Tensor& table) { return take(table, first, 0); };
  CHECK(sums_tenths(
      [&] {
        return gradient_of(lookup, ones({1, 20}), broadcast_to(tensor(0.1F), {count, 20}));
      },
      count, 2e-6));
  const auto filtered = [](const Tensor& w) {
    return conv1d(ones({6000, 32, 100}, DType::float32), w, {}, {.stride = 100, .groups = 32});
  };
  CHECK(sums_tenths([&] { return gradient_of(filtered, ones({32, 1, 1}), full({6000, 32, 1}, 0.1)); }, 6000, 1e-5));
  CHECK(sums_tenths([] { return avg_pool2d(full({300, 600}, 0.1), 300); }, 1, 2e-6));
}

TEST_CASE("a long scatter adds to each target what a loop in float64 does") {
  Draw draw(5);
  for (const Shape& shape : {Shape{7, 3, 40}, Shape{2, 5000, 50}}) {
    for (const int64_t axis : {0, 1, 2}) {
      Shape counts = shape;
      counts[axis] = axis == 1 ? 70 : 33;
      const Tensor x = draw.strided(shape, DType::float32, Fill::noise);
      const Tensor source = draw.strided(counts, DType::float32, Fill::noise);
      const Tensor index = draw.integers(counts, -2, 1);
      const Tensor wide = reference::scatter_add(cast(x, DType::float64), index, cast(source, DType::float64), axis);
      CHECK(same(scatter_add(x, index, source, axis), cast(wide, DType::float32)));
    }
  }
}

TEST_CASE("so does one of whole rows, at any thread count") {
  Draw draw(7);
  for (const Shape& shape : {Shape{900, 77}, Shape{400'000, 1}}) {
    const Tensor x = draw.tensor(shape, DType::float32, Fill::noise);
    const Tensor source = draw.tensor({1500, shape[1]}, DType::float32, Fill::noise);
    const Tensor index = broadcast_to(draw.integers({1500, 1}, -400, 399), source.shape());
    const Tensor wide = reference::scatter_add(cast(x, DType::float64), index, cast(source, DType::float64), 0);
    at_each_thread_count(
        [&] { CHECK(computes([&] { return scatter_add(x, index, source, 0); }, cast(wide, DType::float32))); });
  }
}

TEST_CASE("a long product has the terms of a short one, wherever it is cut") {
  Draw draw(8);
  for (const auto& [rows, depth, cols] :
       {std::array<int64_t, 3>{1, 4100, 11}, {11, 4100, 1}, {1, 1300, 1}, {7, 33'001, 9}}) {
    for (int trial = 0; trial < 4; ++trial) {
      const auto operand = [&](int64_t m, int64_t n, bool turned) {
        return turned ? transpose(draw.tensor({n, m}, DType::float32, Fill::ties))
                      : draw.tensor({m, n}, DType::float32, Fill::ties);
      };
      const Tensor x = operand(rows, depth, trial % 2 == 1);
      const Tensor weight = operand(cols, depth, trial / 2 == 1);
      const Tensor bias = draw.tensor({cols}, DType::float32, Fill::ties);
      CHECK(same(linear(x, weight, bias), about(sum(unsqueeze(x, 1) * weight, -1) + bias, 0)));
    }
  }
}

/// Fails the test if the tensors that `body` makes ever take more than so many MiB together.
void within_mebibytes(int64_t size, detail::FunctionRef<void()> body) {
  const detail::Budget budget({.bytes = {size << 20, "bytes", "the test"}});
  CHECK_NOTHROW(body());
}

TEST_CASE("the gradient of an operand that a batch shares is not made for each item") {
  const bool create_graph = GENERATE(false, true);
  const Tensor shared = variable(ones({2, 1, 300, 300}));
  const Tensor batch = ones({200, 300, 2});
  const auto check_each_is = [&](const Tensor& y, const Tensor& x, double value) {
    CHECK(all(grad(sum(y), {x}, {.create_graph = create_graph})[0] == value).item<bool>());
  };
  within_mebibytes(16, [&] { check_each_is(matmul(shared, batch), shared, 400); });
  within_mebibytes(16, [&] { check_each_is(matmul(transpose(batch), shared), shared, 400); });
  const Tensor line = variable(ones({1, 20'000}));
  within_mebibytes(4, [&] { check_each_is(take_along_axis(line, unsqueeze(arange(20'000), 1), 1), line, 1); });
}

TEST_CASE("nor is that of the keys and values that heads share") {
  Draw draw(6);
  const Tensors qkv{variable(draw.tensor({2, 75, 1, 32}, DType::float32, Fill::noise) / 4),
                    variable(draw.tensor({2, 1, 4096, 32}, DType::float32, Fill::noise) / 4),
                    variable(draw.tensor({4096, 32}, DType::float32, Fill::noise))};
  const Tensor mask = draw.tensor({75, 1, 4096}, DType::float32, Fill::noise);
  const Tensor y = sum(attention(qkv[0], qkv[1], qkv[2], {.mask = mask}));
  const Tensors expected =
      grad(sum(matmul(softmax(matmul(qkv[0], transpose(qkv[1])) / std::sqrt(32.0) + mask), qkv[2])), qkv);
  Tensors actual;
  within_mebibytes(40, [&] { actual = grad(y, qkv); });
  for (size_t i = 0; i < actual.size(); ++i) CHECK(same(actual[i], about(expected[i], 1e-5)));
}

TEST_CASE("peaked scores give no subnormal numbers, and the caller's arithmetic keeps them") {
  const Tensor scores = tile(tensor({0.F, -90.F, -100.F, -85.F}), {20'000, 1});
  const Tensor upstream = full(scores.shape(), 1e-3) * arange(4);
  const auto has_subnormal = [](const Tensor& x) { return any(logical_and(x != 0, abs(x) < FLT_MIN)).item<bool>(); };
  const auto soft = [](const Tensor& x) { return softmax(x); };
  const auto loss = [](const Tensor& x) { return cross_entropy(x, zeros({20'000}, DType::int64)); };
  at_each_thread_count([&] {
    std::fesetround(FE_UPWARD);
    softmax(scores[0]);
    CHECK(std::fegetround() == FE_UPWARD);
    std::fesetround(FE_TONEAREST);

    CHECK_FALSE(has_subnormal(softmax(scores)));
    CHECK_FALSE(has_subnormal(gradient_of(soft, scores, upstream)));
    CHECK_FALSE(has_subnormal(gradient_of(loss, scores, tensor(1.F))));
    CHECK_FALSE(has_subnormal(gradient_of([](const Tensor& x) { return logsumexp(x, 1); }, scores, ones({20'000}))));
    CHECK_FALSE(
        has_subnormal(attention(ones({1, 1}), unsqueeze(scores[0], 1), cast(one_hot(arange(4), 4), DType::float32))));
    // Every thread has its own mode back.
    CHECK(same(full({400'000}, FLT_MIN) / 4, full({400'000}, FLT_MIN / 4)));
  });
}

}  // namespace
}  // namespace subgrad::test
