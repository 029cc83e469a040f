#include "ops/reduce/lines.hpp"

namespace subgrad::test {
namespace {

using detail::floating_dtype;

constexpr std::array powers{2.0, 2.0, 1.0, 0.0, inf, -inf, 3.0, 0.5, -1.5};

Real mean_of(const Reals& line) {
  Real total = 0;
  for (const Real value : line) total += value;
  return total / std::ssize(line);
}

Real variance_of(Reals line, double correction) {
  // Even these reals would round a sum of large int64 values.
  for (size_t i = line.size(); i-- > 0;) line[i] -= line[0];
  const Real centre = mean_of(line);
  Real total = 0;
  for (const Real value : line) total += (value - centre) * (value - centre);
  return total / std::max<Real>(std::ssize(line) - correction, 0);
}

Real norm_of(const Reals& line, double p) {
  Real total = p == -inf ? inf : 0;
  for (const Real value : line) {
    const Real size = std::abs(value);
    if (std::isinf(p) && (std::isnan(size) || (p > 0 ? size > total : size < total))) total = size;
    if (!std::isinf(p)) total += p == 0 ? Real(size != 0) : p == 2 ? size * size : std::pow(size, Real{p});
  }
  return p == 0 || std::isinf(p) ? total : std::pow(total, 1 / Real{p});
}

Expected expected_of(const Trial& t, detail::FunctionRef<Real(const Reals&)> f, double floor = 0) {
  return close_to(reduce_lines(t.x, t.axes, f), shape_without(t.x.shape(), t.axes), floating_dtype(t.x.dtype()), floor);
}

TEST_CASE("logsumexp matches a plain loop") {
  for_some_trials(all_dtypes, std::array{Fill::ties, Fill::noise, Fill::specials}, [](const Trial& t) {
    INFO(t);
    const auto reference = [](const Reals& line) {
      Real shift = -inf;
      for (const Real value : line) shift = std::fmax(shift, value);
      if (std::isinf(shift)) shift = 0;
      Real total = 0;
      for (const Real value : line) total += std::exp(value - shift);
      return shift + std::log(total);
    };
    REQUIRE(computes([&] { return logsumexp(t.x, t.axes); }, expected_of(t, reference, 1)));
  });
}

TEST_CASE("the gradient of logsumexp is the softmax, and 0 at -inf") {
  for_some_trials(float_dtypes, std::array{Fill::noise}, [](const Trial& t) {
    if (t.x.numel() > 3000) return;
    const Tensor x = t.draw.coin() ? t.x : half_masked(t);
    const Tensor g = t.draw.strided(shape_without(x.shape(), t.axes), x.dtype(), Fill::noise);
    CAPTURE(x, t.axes);
    REQUIRE(has_gradient([&](const Tensor& v) { return logsumexp(v, t.axes); }, x, g,
                         close_to(reduction_gradient(x, t.axes, g, &add_softmax), x.shape(), x.dtype())));
  });
  const auto whole = [](const Tensor& v) { return logsumexp(v); };
  CHECK(has_gradient(whole, floats({1e30, 1e30}), tensor(1.F), floats({0.5, 0.5})));
  CHECK(has_gradient(whole, floats({-inf, -inf}), full({}, inf), floats({0, 0})));
  CHECK(has_gradient(whole, floats({1, inf}), tensor(1.F), floats({0, nan})));
}

TEST_CASE("an element of -inf is left out of the second derivatives too") {
  const auto padded = [](const Tensor& x) { return pad(x, {1}, {1}, {.value = -inf}); };
  const Tensor x = doubles({0.5, -1, 2});
  CHECK(matches_differences([&](const Tensors& v) { return logsumexp(padded(v[0])); }, {x}));
  CHECK(matches_differences([&](const Tensors& v) { return exp(logcumsumexp(padded(v[0]), 0)); }, {x}));
  const auto slope = [](const Tensor& v) { return grad(logsumexp(v), {v}, {.create_graph = true})[0]; };
  CHECK(has_gradient(slope, doubles({-inf, -inf}), doubles({1, 2}), about(doubles({0, 0}), 0)));
}

TEST_CASE("var and stddev match plain loops") {
  for_some_trials(all_dtypes, std::array{Fill::ties, Fill::noise, Fill::distinct}, [](const Trial& t) {
    const VarianceOptions options{.correction = t.draw.one_of(std::array{0.0, 1.0, 1.5})};
    CAPTURE(t, options.correction);
    const bool root = t.draw.coin();
    const auto reference = [&](const Reals& line) {
      const Real variance = variance_of(line, options.correction);
      return root ? std::sqrt(variance) : variance;
    };
    REQUIRE(computes([&] { return (root ? stddev : var)(t.x, t.axes, options); }, expected_of(t, reference)));
  });
}

TEST_CASE("var keeps its accuracy far from zero, and is exactly 0 of equal elements") {
  const Tensor far = GENERATE(floats({1e7, 1e7 + 1, 1e7 + 1}), doubles({4e15, 4e15 + 1, 4e15 + 1}));
  const DType dtype = far.dtype();
  CHECK(computes([&] { return var(far); }, close_to({2.L / 9}, {}, dtype, 0)));
  CHECK(
      has_gradient([](const Tensor& x) { return var(x); }, far, full({}, 9, dtype), close_to({-4, 2, 2}, {3}, dtype)));
  const Tensor flat = full({1001}, 0.1, dtype);
  CHECK(computes([&] { return var(flat); }, zeros({}, dtype)));
  CHECK(has_gradient([](const Tensor& x) { return stddev(x); }, flat, ones({}, dtype), about(zeros_like(flat), 0)));
  CHECK(computes([] { return stddev(floats({-1e30, 1e30})); }, tensor(1e30F)));
}

TEST_CASE("norm matches a plain loop for every kind of p") {
  for_some_trials(all_dtypes, std::array{Fill::ties, Fill::noise, Fill::specials}, [](const Trial& t) {
    const double p = t.x.numel() > 3000 ? t.draw.between(1, 2) : t.draw.one_of(powers);
    CAPTURE(t, p);
    REQUIRE(computes([&] { return norm(t.x, t.axes, {.p = p}); },
                     expected_of(t, [&](const Reals& line) { return norm_of(line, p); })));
  });
}

TEST_CASE("norm does not overflow or underflow on its way") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const Real unit = std::pow(Real{dtype == DType::float32 ? 0x1p120 : 0x1p1000}, GENERATE(1, -1));
  const Tensor x = tensor_of({3 * unit, -4 * unit, 3, 4}, {2, 2}, dtype);
  const auto lengths = [](const Tensor& v) { return norm(v, 1); };
  CHECK(computes([&] { return lengths(x); }, close_to({5 * unit, 5}, {2}, dtype, 0)));
  CHECK(has_gradient(lengths, x, full({2}, 5, dtype), close_to({3, -4, 3, 4}, {2, 2}, dtype)));
  CHECK(computes([&] { return norm(x, 1, {.p = 3000}); }, close_to({4 * unit, 4}, {2}, dtype, 0)));
}

TEST_CASE("a few norms that leave the range are found among many that do not") {
  const Tensor x = tile(tensor({3.F, 4.F}, {1, 2, 1}), {30, 1, 40});
  const Tensor scales = ones({30, 1, 40});
  assign(scales(7, 0, 31), 0x1p100);
  assign(scales(8, 0, 2), 0);
  assign(scales(29, 0, 39), 0x1p-100);
  CHECK(same(norm(x * scales, 1, {.keepdims = true}), 5 * scales));
  CHECK(same(norm(flip(x * scales, 0), 1, {.keepdims = true}), flip(5 * scales, 0)));
}

TEST_CASE("the gradient of norm is 0 at the origin and at zero elements") {
  const double p = GENERATE(from_range(powers));
  CAPTURE(p);
  const auto f = [&](const Tensor& v) { return norm(v, all_axes, {.p = p}); };
  CHECK(has_gradient(f, doubles({0, 0}), tensor(1.0), about(doubles({0, 0}), 0)));
  CHECK(has_gradient(f, doubles({0, -3}), tensor(2.0), about(doubles({0, p > 0 ? -2 : 0.L}), 1e-15)));
}

TEST_CASE("the rules of the statistics can be differentiated") {
  const Tensor x = Draw(2).tensor({2, 3, 2}, DType::float64, Fill::noise);
  const Ints axes = GENERATE(Ints{1}, Ints{0, 2});
  CHECK(matches_differences([&](const Tensors& v) { return logsumexp(v[0], axes); }, {x}));
  CHECK(matches_differences([&](const Tensors& v) { return var(v[0], axes, {.correction = 1}); }, {x}));
  CHECK(matches_differences([&](const Tensors& v) { return stddev(v[0], axes, {.keepdims = true}); }, {x}));
  for (const double p : powers) {
    CAPTURE(p);
    CHECK(matches_differences([&](const Tensors& v) { return norm(v[0], axes, {.p = p}); }, {x}));
  }
  CHECK(matches_differences([](const Tensors& v) { return norm(v[0]); }, {doubles({0, 3, 4})}));
}

TEST_CASE("any and all take every value but zero as true") {
  for_some_trials(all_dtypes, std::array{Fill::ties, Fill::limits}, [](const Trial& t) {
    INFO(t);
    const auto expected = [&](detail::FunctionRef<Real(const Reals&)> f) {
      return tensor_of(reduce_lines(t.x, t.axes, f), shape_without(t.x.shape(), t.axes), DType::boolean);
    };
    REQUIRE(same(any(t.x, t.axes), expected([](const Reals& line) -> Real { return norm_of(line, 0) > 0; })));
    REQUIRE(
        same(all(t.x, t.axes), expected([](const Reals& line) -> Real { return norm_of(line, 0) == line.size(); })));
  });
}

TEST_CASE("statistics of many blocks are right, whatever the thread count") {
  Draw draw(4);
  const Tensor x = draw.tensor({70, 3, 600}, DType::float32, Fill::noise);
  const Trial t{x, GENERATE(Ints{0}, Ints{1}, Ints{2}, Ints{0, 2}, Ints{0, 1, 2}), draw};
  CHECK(same(var(x, t.axes), expected_of(t, [](const Reals& line) { return variance_of(line, 0); })));
  CHECK(ignores_thread_count([&] { return logsumexp(x, t.axes); }));
}

TEST_CASE("a NaN is no p and no correction") {
  CHECK(throws<ValueError>([] { norm(ones({2}), all_axes, {.p = nan}); }, {"norm", "NaN"}));
  CHECK(throws<ValueError>([] { var(ones({2}), all_axes, {.correction = nan}); }, {"var", "NaN"}));
}

}  // namespace
}  // namespace subgrad::test
