#include "ops/reduce/lines.hpp"

namespace subgrad::test {
namespace {

constexpr std::array wide_floats{DType::float32, DType::float64};

DType product_dtype(DType dtype) { return std::max(dtype, DType::int32); }

/// Factors near 1 or -1, whose long products neither vanish nor overflow.
Tensor mild_factors(const Trial& t) {
  if (!is_floating(t.x.dtype()) || t.x.numel() < 40) return t.x;
  Reals values(t.x.numel());
  for (Real& value : values) value = (t.draw.coin() ? 1 : -1) * (1 + (t.draw.unit() - 0.5) / 256);
  return placed(tensor_of(values, t.x.shape(), t.x.dtype()), t.draw.one_of(all_placements));
}

void add_other_factors(const Reals& x, const Line& line, Real g, Reals& dx) {
  for (const int64_t i : line) {
    Real others = g;
    for (const int64_t j : line) others *= j == i ? 1 : x[j];
    dx[i] += others;
  }
}

TEST_CASE("prod and cumprod match plain loops") {
  for_some_trials(all_dtypes, std::array{Fill::ties, Fill::noise, Fill::specials}, [](const Trial& t) {
    const Tensor x = mild_factors(t);
    const DType dtype = product_dtype(x.dtype());
    const auto times = [&](Real a, Real b) { return multiply_add(a, b, -0.0, dtype); };
    const Mode mode(t.draw);
    CAPTURE(t, mode.exclusive, mode.reverse);
    const Reals products = reduce_lines(x, t.axes, [&](const Reals& line) {
      Real product = 1;
      for (const Real factor : line) product = times(product, factor);
      return product;
    });
    REQUIRE(computes([&] { return prod(x, t.axes); }, close_to(products, shape_without(x.shape(), t.axes), dtype, 0)));
    REQUIRE(computes(
        [&] {
          return cumprod(x, t.axes[0], {mode.exclusive, mode.reverse});
        },
        close_to(scan_lines(x, t.axes[0], mode, 1, times), x.shape(), dtype, 0)));
  });
}

TEST_CASE("the gradients of prod and cumprod are the products of the other factors, at zeros too") {
  for_some_trials(wide_floats, std::array{Fill::ties}, [](const Trial& t) {
    if (t.x.numel() > 70) return;
    const Mode mode(t.draw);
    CAPTURE(t, mode.exclusive, mode.reverse);
    const Tensor g = t.draw.strided(shape_without(t.x.shape(), t.axes), t.x.dtype(), Fill::ties);
    REQUIRE(has_gradient([&](const Tensor& x) { return prod(x, t.axes); }, t.x, g,
                         close_to(reduction_gradient(t.x, t.axes, g, &add_other_factors), t.x.shape(), g.dtype())));
    const Tensor h = t.draw.strided(t.x.shape(), t.x.dtype(), Fill::ties);
    REQUIRE(has_gradient(
        [&](const Tensor& x) {
          return cumprod(x, t.axes[0], {mode.exclusive, mode.reverse});
        },
        t.x, h, close_to(scan_gradient(t.x, t.axes[0], mode, h, &add_other_factors), t.x.shape(), h.dtype())));
  });
}

TEST_CASE("prod overflows or underflows only if its result does") {
  Reals values(3000, 0x1p1000);
  values.resize(6000, 0x1p-1000);
  values.push_back(-3);
  CHECK(computes([&] { return prod(doubles(values)); }, tensor(-3.0)));
  CHECK(computes([] { return prod(doubles({1e300, 1e300, 0})); }, tensor(0.0)));
  CHECK(computes([] { return prod(doubles({0x1p-1074, 0x1p1000, 0x3p74})); }, tensor(3.0)));
  CHECK(computes([] { return prod(doubles({1e-300, 1e-300, inf})); }, tensor(inf)));
  CHECK(computes([] { return prod(doubles({1e300, -1e300})); }, tensor(-inf)));
  CHECK(computes([] { return prod(doubles({0, inf})); }, tensor(nan)));
}

TEST_CASE("a zero factor cuts off an overflow beyond it") {
  const Tensor x = doubles({3, 0, 1e300, 1e300, 1e300});
  const auto running = [](const Tensor& v) { return cumprod(v, 0); };
  CHECK(computes([&] { return running(x); }, doubles({3, 0, 0, 0, 0})));
  CHECK(has_gradient(running, x, doubles({2, 1, 1, 1, 1}), about(doubles({2, inf, 0, 0, 0}), 0)));
  CHECK(has_gradient([](const Tensor& v) { return prod(v); }, x, tensor(1.0), about(doubles({0, inf, 0, 0, 0}), 0)));
}

TEST_CASE("an upstream gradient of zero cuts off an overflow too") {
  const Tensor x = doubles({3, 1e300, 1e300, 1e300, 3});
  const Expected nothing = about(zeros_like(x), 0);
  CHECK(has_gradient([](const Tensor& v) { return prod(v); }, x, tensor(0.0), nothing));
  CHECK(has_gradient([](const Tensor& v) { return cumprod(v, 0); }, x, zeros_like(x), nothing));
}

TEST_CASE("products cast their elements to the dtype asked for") {
  CHECK(same(prod(doubles({2.9, 3.9}), all_axes, {.dtype = DType::int8}), tensor(int8_t{6})));
  CHECK(same(cumprod(tensor({1 << 20, 1 << 20}), 0, {.dtype = DType::int64}),
             tensor({int64_t{1} << 20, int64_t{1} << 40})));
}

Real extreme_of(bool largest, Real a, Real b) {
  if (std::isnan(a) || std::isnan(b)) return nan;
  return (a == b ? std::signbit(a) : a < b) == largest ? b : a;
}

TEST_CASE("cummin and cummax match plain loops, and show the identity of their own dtype") {
  for_some_trials(all_dtypes, all_fills, [](const Trial& t) {
    const Mode mode(t.draw);
    const bool largest = t.draw.coin();
    CAPTURE(t, mode.exclusive, mode.reverse, largest);
    const DType dtype = t.x.dtype();
    const Real identity = is_floating(dtype) ? (largest ? -inf : inf) : largest ? lowest(dtype) : highest(dtype);
    const Reals values =
        scan_lines(t.x, t.axes[0], mode, identity, [&](Real a, Real b) { return extreme_of(largest, a, b); });
    REQUIRE(computes(
        [&] {
          return (largest ? cummax : cummin)(t.x, t.axes[0], {mode.exclusive, mode.reverse});
        },
        tensor_of(values, t.x.shape(), dtype)));
  });
}

TEST_CASE("cummin and cummax give each prefix the gradient of its reduction") {
  for_each_trial(float_dtypes, std::array{Fill::ties, Fill::specials, Fill::distinct}, [](const Trial& t) {
    if (!is_small_scan(t)) return;
    const Mode mode(t.draw);
    const bool largest = t.draw.coin();
    const Ties ties = t.draw.one_of(tie_rules);
    const Tensor g = t.draw.strided(t.x.shape(), t.x.dtype(), t.draw.coin() ? Fill::ties : Fill::specials);
    CAPTURE(t, g, mode.exclusive, mode.reverse, largest, name_of(ties));
    const auto rule = [&](const Reals& x, const Line& line, Real upstream, Reals& dx) {
      Real best = largest ? -inf : inf;
      for (const int64_t i : line) best = extreme_of(largest, best, x[i]);
      Line hits = line;
      std::erase_if(hits, [&](int64_t i) { return x[i] != best && !std::isnan(x[i]); });
      for (const int64_t i : hits) {
        if ((ties == Ties::first && i != hits.front()) || (ties == Ties::last && i != hits.back())) continue;
        dx[i] += ties == Ties::split ? upstream / std::ssize(hits) : upstream;
      }
    };
    const auto scan = [&](const Tensor& x) {
      return (largest ? cummax : cummin)(x, t.axes[0], {mode.exclusive, mode.reverse, ties});
    };
    REQUIRE(has_gradient(scan, t.x, g, close_to(scan_gradient(t.x, t.axes[0], mode, g, rule), g.shape(), g.dtype())));
  });
}

TEST_CASE("logcumsumexp matches a plain loop") {
  for_some_trials(all_dtypes, std::array{Fill::ties, Fill::noise, Fill::specials}, [](const Trial& t) {
    const Mode mode(t.draw);
    CAPTURE(t, mode.exclusive, mode.reverse);
    const Reals values = scan_lines(t.x, t.axes[0], mode, -inf, [](Real a, Real b) {
      return a == b ? a + std::log(Real{2}) : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
    });
    REQUIRE(computes(
        [&] {
          return logcumsumexp(t.x, t.axes[0], {mode.exclusive, mode.reverse});
        },
        close_to(values, t.x.shape(), detail::floating_dtype(t.x.dtype()))));
  });
}

TEST_CASE("the gradient of logcumsumexp is the softmax of each prefix, and 0 at -inf") {
  for_some_trials(float_dtypes, std::array{Fill::noise}, [](const Trial& t) {
    if (!is_small_scan(t)) return;
    const Mode mode(t.draw);
    const Tensor x = t.draw.coin() ? t.x : half_masked(t);
    const Tensor g = t.draw.strided(x.shape(), x.dtype(), Fill::noise);
    CAPTURE(x, t.axes, mode.exclusive, mode.reverse);
    REQUIRE(has_gradient(
        [&](const Tensor& v) {
          return logcumsumexp(v, t.axes[0], {mode.exclusive, mode.reverse});
        },
        x, g, close_to(scan_gradient(x, t.axes[0], mode, g, &add_softmax), x.shape(), x.dtype())));
  });
}

TEST_CASE("logcumsumexp keeps its digits near zero and far from it") {
  const auto scan = [](const Tensor& x) { return logcumsumexp(x, 0); };
  CHECK(computes([&] { return scan(doubles({0, -50})); }, close_to({0, std::exp(Real{-50})}, {2}, DType::float64, 0)));
  CHECK(has_gradient(scan, floats({-1e30, -1e30, 1e8, 1e8}), floats({1, 2, 4, 8}), about(floats({2, 1, 8, 4}), 1e-7)));
}

TEST_CASE("linear_scan matches a plain loop") {
  const std::span numbers = std::span(all_dtypes).subspan(1);
  for_some_trials(numbers, std::array{Fill::ties, Fill::noise, Fill::specials}, [](const Trial& t) {
    const bool reverse = t.draw.coin();
    const DType dtype = t.x.dtype();
    const Tensor drawn = t.draw.partner(t.x, Fill::noise);
    const Tensor a = is_floating(dtype) ? drawn / 5 : drawn;
    CAPTURE(t, a, reverse);
    const Reals factors = values_of(a, t.x.shape());
    Reals values = values_of(t.x);
    for (const Line& line : lines_of(t.x.shape(), {t.axes[0]}, reverse)) {
      Real h = 0;
      for (const int64_t i : line) values[i] = h = multiply_add(factors[i], h, values[i], dtype);
    }
    REQUIRE(computes([&] { return linear_scan(a, t.x, t.axes[0], {reverse}); }, close_to(values, t.x.shape(), dtype)));
  });
}

TEST_CASE("linear_scan does not multiply its factors together") {
  const Tensor a = full({100}, 1e200, DType::float64);
  CHECK(computes([&] { return linear_scan(a, zeros_like(a), 0); }, zeros_like(a)));
}

TEST_CASE("linear_scan multiplies its first factor by zero, as the plain loop does") {
  CHECK(same(linear_scan(tensor({inf, 0.5}), tensor({1.0, 2.0}), 0), tensor({nan, nan})));
}

TEST_CASE("the rules of the scans can be differentiated") {
  const bool exclusive = GENERATE(false, true);
  const bool reverse = GENERATE(false, true);
  const Tensor x = tensor({{1.5, 0.0, -2.0, 0.5}, {0.0, 2.0, 0.0, -1.0}});
  const Tensor y = tensor({{0.3, -0.2, 0.9, 0.1}, {0.5, 0.7, -0.4, 0.8}});
  // The infinite first result of an exclusive scan has no differences.
  const auto finite = [](const Tensor& v) { return where(isfinite(v), v, 0); };
  CHECK(matches_differences([&](const Tensors& v) { return prod(v[0], reverse ? 0 : 1, {exclusive}); }, {x}));
  CHECK(matches_differences([&](const Tensors& v) { return cumprod(v[0], 1, {exclusive, reverse}); }, {x}));
  CHECK(matches_differences([&](const Tensors& v) { return finite(cummax(v[0], 1, {exclusive, reverse})); }, {y}));
  CHECK(matches_differences(
      [&](const Tensors& v) {
        return finite(logcumsumexp(v[0], 1, {exclusive, reverse}));
      },
      {x}));
  const Tensor a = exclusive ? doubles({0.5, 0, -2, 1}) : x;
  CHECK(matches_differences([&](const Tensors& v) { return linear_scan(v[0], v[1], 1, {reverse}); }, {a, y}));
}

TEST_CASE("products and recurrences ignore the thread count") {
  const Tensor x = Draw(3).tensor({300, 700}, DType::float32, Fill::noise) / 64 + 1;
  const int64_t axis = GENERATE(0, 1);
  CHECK(ignores_thread_count([&] { return prod(x, axis); }));
  CHECK(ignores_thread_count([&] { return logcumsumexp(x, axis); }));
  CHECK(ignores_thread_count([&] { return gradient_of([&](const Tensor& v) { return cumprod(v, axis); }, x, x); }));
}

TEST_CASE("scans name what is wrong with their arguments") {
  CHECK(throws<AxisError>([] { cummin(ones({2}), 1); }, {"cummin", "axis 1"}));
  CHECK(throws<ShapeError>([] { linear_scan(ones({2}), ones({3}), 0); }, {"linear_scan", "[2]", "[3]"}));
  CHECK(throws<DTypeError>([] { linear_scan(tensor({true}), tensor({true}), 0); }, {"linear_scan", "bool"}));
}

}  // namespace
}  // namespace subgrad::test
