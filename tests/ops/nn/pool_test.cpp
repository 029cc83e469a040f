#include <algorithm>

#include "ops/nn/checks.hpp"

namespace subgrad::test {
namespace {

struct Pool {
  Shape x;
  Ints kernel;
  Ints stride;
  Ints padding;

  int64_t positions(size_t axis) const { return (x[1 + axis] + 2 * padding[axis] - kernel[axis]) / stride[axis] + 1; }
  Shape y() const { return {x[0], positions(0), positions(1)}; }

  /// Where the elements of one result's window are, in row-major order.
  std::vector<int64_t> window(int64_t at) const {
    const int64_t plane = at / (positions(0) * positions(1));
    const int64_t top = at / positions(1) % positions(0) * stride[0] - padding[0];
    const int64_t left = at % positions(1) * stride[1] - padding[1];
    std::vector<int64_t> places;
    for (int64_t row = std::max<int64_t>(top, 0); row < std::min(top + kernel[0], x[1]); ++row) {
      for (int64_t col = std::max<int64_t>(left, 0); col < std::min(left + kernel[1], x[2]); ++col) {
        places.push_back((plane * x[1] + row) * x[2] + col);
      }
    }
    return places;
  }
};

std::vector<Pool> pools() {
  std::vector<Pool> all{{{40, 12, 12}, {2, 2}, {2, 2}, {0, 0}}, {{2, 5, 71}, {2, 2}, {2, 2}, {0, 0}},
                        {{3, 4, 32}, {2, 2}, {2, 2}, {0, 0}},   {{1, 90, 101}, {3, 3}, {2, 2}, {1, 1}},
                        {{2, 3, 45}, {3, 21}, {1, 2}, {0, 10}}, {{3, 19, 19}, {19, 19}, {19, 19}, {0, 0}},
                        {{0, 4, 4}, {2, 2}, {2, 2}, {0, 0}}};
  Draw draw(7);
  while (all.size() < 120) {
    const Ints kernel{draw.between(1, 4), draw.between(1, 4)};
    const Ints padding{draw.between(0, kernel[0] / 2), draw.between(0, kernel[1] / 2)};
    const auto size = [&](size_t axis, int64_t most) {
      return draw.between(std::max<int64_t>(1, kernel[axis] - 2 * padding[axis]), most);
    };
    all.push_back(
        {{draw.between(1, 2), size(0, 6), size(1, 40)}, kernel, {draw.between(1, 3), draw.between(1, 3)}, padding});
  }
  return all;
}

Real largest(const Reals& x, const std::vector<int64_t>& places) {
  Real best = x[places[0]];
  for (const int64_t place : places) {
    const Real value = x[place];
    if (std::isnan(value) || value > best || (value == best && std::signbit(best))) best = value;
  }
  return best;
}

TEST_CASE("max_pool2d matches plain loops in every dtype") {
  Draw draw(8);
  for (const Pool& pool : pools()) {
    const Tensor x = draw.strided(pool.x, draw.one_of(all_dtypes), draw.one_of(all_fills));
    CAPTURE(pool.x, pool.kernel, pool.stride, pool.padding, x.dtype());
    const Reals values = values_of(x);
    Reals y(numel(pool.y()));
    for (int64_t at = 0; at < std::ssize(y); ++at) y[at] = largest(values, pool.window(at));
    REQUIRE(computes(
        [&] {
          return max_pool2d(x, pool.kernel, {pool.stride, pool.padding});
        },
        tensor_of(y, pool.y(), x.dtype())));
  }
}

TEST_CASE("max_pool2d routes gradients by each tie rule, among NaNs and infinities") {
  const Ties ties = GENERATE(from_range(tie_rules));
  Draw draw(9);
  for (const Pool& pool : pools()) {
    const Tensor x = draw.strided(pool.x, either_float(draw), draw.coin() ? Fill::ties : Fill::specials);
    const Tensor upstream = draw.strided(pool.y(), x.dtype(), Fill::noise);
    CAPTURE(pool.x, pool.kernel, pool.stride, pool.padding, name_of(ties));
    const Reals values = values_of(x);
    const Reals g = values_of(upstream);
    Totals dx(pool.x);
    for (int64_t at = 0; at < std::ssize(g); ++at) {
      std::vector<int64_t> hits = pool.window(at);
      const Real best = largest(values, hits);
      std::erase_if(hits, [&](int64_t place) { return values[place] != best && !std::isnan(values[place]); });
      if (ties == Ties::first || ties == Ties::last) hits = {ties == Ties::first ? hits.front() : hits.back()};
      for (const int64_t place : hits) dx.add(place, ties == Ties::split ? g[at] / hits.size() : g[at]);
    }
    const auto f = [&](const Tensor& leaf) { return max_pool2d(leaf, pool.kernel, {pool.stride, pool.padding, ties}); };
    REQUIRE(computes([&] { return gradient_of(f, x, upstream); }, dx.expected(x.dtype())));
  }
}

TEST_CASE("avg_pool2d and its gradient match plain loops") {
  Draw draw(10);
  for (const Pool& pool : pools()) {
    const Tensors in = noise(draw, {pool.x, pool.y()}, either_float(draw));
    CAPTURE(pool.x, pool.kernel, pool.stride, pool.padding);
    const Reals x = values_of(in[0]);
    const Reals g = values_of(in[1]);
    Totals y(pool.y());
    Totals dx(pool.x);
    for (int64_t at = 0; at < std::ssize(g); ++at) {
      for (const int64_t place : pool.window(at)) {
        y.add(at, x[place] / numel(pool.kernel));
        dx.add(place, g[at] / numel(pool.kernel));
      }
    }
    const auto f = [&](const Tensor& leaf) { return avg_pool2d(leaf, pool.kernel, {pool.stride, pool.padding}); };
    REQUIRE(computes([&] { return f(in[0]); }, y.expected(in[0].dtype())));
    REQUIRE(computes([&] { return gradient_of(f, in[0], in[1]); }, dx.expected(in[0].dtype())));
  }
}

TEST_CASE("an infinite gradient reaches only the maximum, the first by default") {
  const auto f = [](const Tensor& x) { return max_pool2d(x, 2); };
  CHECK(has_gradient(f, tensor({{1., 3.}, {3., 2.}}), tensor<double>({inf}, {1, 1}), tensor({{0., inf}, {0., 0.}})));
}

TEST_CASE("the derivative of max_pool2d's gradient follows the same tie rule") {
  const auto [ties, expected] = GENERATE(std::pair(Ties::split, 15.), std::pair(Ties::first, 10.),
                                         std::pair(Ties::last, 20.), std::pair(Ties::all, 30.));
  const Tensor x = variable(tensor({{1., 3.}, {3., 2.}}));
  const auto pull_back = [&, rule = ties](const Tensor& g) {
    return grad(max_pool2d(x, 2, {.ties = rule}), {x}, {.grad_output = g, .create_graph = true})[0];
  };
  CHECK(has_gradient(pull_back, ones({1, 1}, DType::float64), tensor({{inf, 10.}, {20., nan}}),
                     tensor<double>({expected}, {1, 1})));
}

TEST_CASE("pools have first and second derivatives") {
  const Tensors x{Draw(11).tensor({3, 5}, DType::float64, Fill::noise)};
  CHECK(matches_differences([](const Tensors& in) { return max_pool2d(in[0], {2, 3}, {1, 1}); }, x));
  CHECK(matches_differences([](const Tensors& in) { return avg_pool2d(in[0], {2, 3}, {{1, 2}, 1}); }, x));
}

TEST_CASE("pools have the same bits at any thread count") {
  Draw draw(12);
  const Tensors x = noise(draw, {{3, 101, 103}}, DType::float32);
  CHECK(repeats_on_threads([](const Tensors& in) { return max_pool2d(in[0], 3, {.stride = 1}); }, x));
  CHECK(repeats_on_threads([](const Tensors& in) { return avg_pool2d(in[0], 3, {.stride = 1}); }, x));
}

TEST_CASE("a pool spends no time on its padding") {
  CHECK(same(max_pool2d(tensor({{1, 7}, {3, 4}}), 2'000'000'001, {.stride = 1, .padding = 1'000'000'000}),
             tensor({{7, 7}, {7, 7}})));
}

TEST_CASE("pools name the setting or the shape at fault") {
  CHECK(throws<ValueError>([] { max_pool2d(ones({4, 4}), 0); }, {"max_pool2d", "kernel", "not 0"}));
  CHECK(throws<ValueError>([] { avg_pool2d(ones({4, 4}), 3, {.padding = 2}); }, {"avg_pool2d", "half the kernel"}));
  CHECK(throws<ShapeError>([] { max_pool2d(ones({4, 4}), {2, 5}); }, {"spans 5", "axis 1"}));
  CHECK(throws<ShapeError>([] { max_pool2d(ones({0, 4}), 2, {.padding = 1}); }, {"empty"}));
  CHECK(throws<ShapeError>([] { max_pool2d(ones({4}), 2); }, {"[4]"}));
  CHECK(throws<DTypeError>([] { avg_pool2d(ones({4, 4}, DType::int32), 2); }, {"int32"}));
}

TEST_CASE("pools of channels-last images match those by rows, under each rule for ties") {
  Draw draw(30);
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t kernel = draw.between(1, 4);
    const Ints stride{draw.between(1, 3), draw.between(1, 3)};
    const int64_t padding = draw.between(0, kernel / 2);
    const Ties ties = draw.one_of(tie_rules);
    const Tensor x = draw.tensor({2, draw.between(1, 40), draw.between(4, 7), draw.between(4, 7)}, either_float(draw),
                                 trial % 2 == 0 ? Fill::ties : Fill::specials);
    CAPTURE(x.shape(), kernel, stride, padding, ties);
    for (const Layer& pool :
         {Layer(MaxPool2d(kernel, {stride, padding, ties})), Layer(AvgPool2d(kernel, {stride, padding}))}) {
      const auto last = [&](const Tensor& images) { return pool(channels_last(images)); };
      const Tensor upstream = draw.tensor(pool(x).shape(), x.dtype(), Fill::ties);
      REQUIRE(computes([&] { return last(x); }, pool(x)));
      REQUIRE(has_gradient(last, x, upstream, about(gradient_of(pool, x, upstream), 1e-6)));
    }
  }
  const auto last = [](const Tensors& in) {
    return max_pool2d(channels_last(in[0]), 3, {.stride = 2, .ties = Ties::split});
  };
  CHECK(repeats_on_threads(last, {draw.tensor({1, 50, 40, 40}, DType::float32, Fill::ties)}));
}

}  // namespace
}  // namespace subgrad::test
