// Pools on a device, against the CPU in float64.

#include "core/kernels/gpu/support.hpp"

namespace subgrad::test {
namespace {

using Unary = detail::FunctionRef<Tensor(const Tensor&)>;

struct Pool {
  Shape x;
  Ints kernel;
  Ints stride;
  Ints padding;
  DType dtype;
  bool last;
  std::vector<Ties> rules = {tie_rules.begin(), tie_rules.end()};
};

/// Windows on both sides of the largest that is unrolled, and of the most taps that a byte counts; packs of each width.
const std::vector<Pool> pools = {{{3, 16, 12, 11}, {3, 3}, {2, 2}, {1, 1}, DType::bfloat16, true},
                                 {{2, 3, 9, 41}, {3, 3}, {2, 2}, {1, 1}, DType::float32, false, {Ties::first}},
                                 {{2, 6, 5, 8}, {2, 1}, {1, 2}, {1, 0}, DType::float16, true, {Ties::last}},
                                 {{2, 12, 11, 14}, {4, 2}, {2, 3}, {2, 0}, DType::float32, true},
                                 {{1, 2, 17, 19}, {15, 17}, {1, 1}, {1, 8}, DType::float32, false, {Ties::split}},
                                 {{1, 3, 17, 18}, {16, 16}, {5, 1}, {0, 1}, DType::float64, true, {Ties::split}}};

/// The result of `f`, its gradient, and the derivative of that for the upstream gradient.
Tensors pooled_results(Unary f, const Tensor& x, const Tensor& upstream, const Tensor& direction) {
  const Tensor leaf = variable(x);
  const auto pull_back = [&](const Tensor& g) {
    return grad(f(leaf), {leaf}, {.grad_output = g, .create_graph = true})[0];
  };
  return {f(x), gradient_of(f, x, upstream), gradient_of(pull_back, upstream, direction)};
}

void check_pool(const Pool& pool, Unary f, const Tensor& x, Fill fill, Draw& draw) {
  CAPTURE(pool.x, pool.kernel, pool.dtype, fill);
  const Tensor upstream = draw.tensor(f(x).shape(), pool.dtype, fill);
  const Tensor direction = draw.tensor(pool.x, pool.dtype, fill);
  const auto wide = [](const Tensor& given) { return cast(given, DType::float64); };
  const Tensors exact = pooled_results(f, wide(x), wide(upstream), wide(direction));
  const Tensors actual = pooled_results([&](const Tensor& v) { return f(pool.last ? channels_last(v) : v); },
                                        on_device(x), on_device(upstream), on_device(direction));
  CHECK(is_channels_last(actual[0]) == pool.last);
  for (size_t k = 0; k < actual.size(); ++k) {
    CAPTURE(k);
    const Reals values = values_of(exact[k]);
    std::vector<double> slack;
    for (const Real value : values)
      slack.push_back(ulp(static_cast<double>(value), pool.dtype) + (pool.dtype == DType::float64 ? 1e-13 : 2e-6));
    CHECK(same(back(actual[k]), Expected(values, slack, exact[k].shape(), pool.dtype)));
  }
}

TEST_CASE("max_pool2d on a device follows each rule for ties, to the second derivative", "[kernels]") {
  Draw draw(1);
  for (const Pool& pool : pools) {
    for (const Ties ties : pool.rules) {
      CAPTURE(ties);
      const auto f = [&](const Tensor& x) { return max_pool2d(x, pool.kernel, {pool.stride, pool.padding, ties}); };
      for (const Fill fill : {Fill::ties, Fill::distinct, Fill::specials})
        check_pool(pool, f, draw.tensor(pool.x, pool.dtype, fill), fill, draw);
      // Every tap is a maximum.
      check_pool(pool, f, ones(pool.x, pool.dtype), Fill::noise, draw);
    }
  }
}

TEST_CASE("avg_pool2d on a device and its gradient match the CPU", "[kernels]") {
  Draw draw(2);
  for (const Pool& pool : pools) {
    const auto f = [&](const Tensor& x) { return avg_pool2d(x, pool.kernel, {pool.stride, pool.padding}); };
    for (const Fill fill : {Fill::noise, Fill::specials})
      check_pool(pool, f, draw.tensor(pool.x, pool.dtype, fill), fill, draw);
  }
}

TEST_CASE("max_pool2d on a device is exact in every dtype, with the signs of zeros", "[kernels]") {
  Draw draw(3);
  for (const DType dtype : all_dtypes) {
    for (const Fill fill : {Fill::ties, Fill::limits}) {
      CAPTURE(dtype, fill);
      const Tensor x = draw.tensor({2, 24, 5, 7}, dtype, fill);
      CHECK(same(back(max_pool2d(channels_last(on_device(x)), 2, {.padding = 1})), max_pool2d(x, 2, {.padding = 1})));
    }
  }
}

TEST_CASE("a mean of a window on a device neither overflows nor loses a subnormal number", "[kernels]") {
  for (const float value : {0x1p127F, 0x1p-149F}) {
    CHECK(same(back(avg_pool2d(on_device(full({2, 4}, value)), 2)), full({1, 2}, value)));
  }
}

TEST_CASE("a pool on a device spends no time on its padding", "[kernels]") {
  const auto f = [](const Tensor& x) { return max_pool2d(x, 2'000'000'001, {.stride = 1, .padding = 1'000'000'000}); };
  const Tensor x = tensor({{1.F, 7.F}, {3.F, 4.F}});
  CHECK(same(back(f(on_device(x))), full({2, 2}, 7.F)));
  CHECK(same(device_gradient(f, x, ones({2, 2})), tensor({{0.F, 4.F}, {0.F, 0.F}})));
}

}  // namespace
}  // namespace subgrad::test
