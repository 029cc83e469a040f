#include "support/support.hpp"

namespace subgrad::test {
namespace {

// Whether the largest floats overflow in a sum depends on the order of its terms, which is left open.
constexpr std::array summable{Fill::ties, Fill::distinct, Fill::noise, Fill::specials};

TEST_CASE("sum and mean match the reference") {
  for_each_trial(all_dtypes, summable, [](const Trial& t) {
    INFO(t);
    REQUIRE(computes([&] { return sum(t.x, t.axes); }, reference::sum(t.x, t.axes)));
    REQUIRE(computes([&] { return mean(t.x, t.axes); }, reference::mean(t.x, t.axes)));
  });
}

TEST_CASE("sum and mean spread their gradient over the reduced axes") {
  for_each_trial(float_dtypes, std::array{Fill::ties}, [](const Trial& t) {
    const bool averaged = t.draw.coin();
    const auto reduce = [&](const Tensor& x) { return (averaged ? mean : sum)(x, t.axes, {}); };
    const Tensor upstream = t.draw.strided(reduce(t.x).shape(), t.x.dtype(), Fill::noise);
    CAPTURE(t, averaged);
    REQUIRE(has_gradient(reduce, t.x, upstream, reference::sum_gradient(t.x.shape(), t.axes, upstream, averaged)));
  });
}

TEST_CASE("cumsum matches the reference in its four modes") {
  const bool exclusive = GENERATE(false, true);
  const bool reverse = GENERATE(false, true);
  for_each_trial(all_dtypes, summable, [&](const Trial& t) {
    CAPTURE(t, exclusive, reverse);
    REQUIRE(computes([&] { return cumsum(t.x, t.axes[0], {.exclusive = exclusive, .reverse = reverse}); },
                     reference::cumsum(t.x, t.axes[0], exclusive, reverse)));
  });
}

TEST_CASE("the gradient of cumsum is the cumsum from the other end") {
  for_each_trial(float_dtypes, summable, [](const Trial& t) {
    const ScanOptions options{.exclusive = t.draw.coin(), .reverse = t.draw.coin()};
    CAPTURE(t, options.exclusive, options.reverse);
    REQUIRE(has_gradient([&](const Tensor& x) { return cumsum(x, t.axes[0], options); }, t.x, t.x,
                         reference::cumsum(t.x, t.axes[0], options.exclusive, !options.reverse)));
  });
}

/// Columns that drift in a plain float32 loop. Without `terms_vanish`, equal terms round the same way at every step.
/// With it, each term after the leading 1 is just too small to move that.
Tensor drifting_columns(const Shape& shape, bool terms_vanish) {
  Reals values(numel(shape), terms_vanish ? 0x1.fp-25 : 0.1);
  if (terms_vanish) std::fill_n(values.begin(), shape[1], 1);
  return tensor_of(values, shape, DType::float32);
}

TEST_CASE("float32 sums and scans keep their accuracy on long inputs") {
  const Shape shape = GENERATE(Shape{1000003, 1}, Shape{200001, 3}, Shape{20001, 35}, Shape{1000, 70}, Shape{63, 70});
  const bool terms_vanish = GENERATE(false, true);
  const int64_t axis = GENERATE(0, 1);
  Tensor x = drifting_columns(shape, terms_vanish);
  if (axis == 1) x = contiguous(transpose(x));
  CAPTURE(x.shape(), axis, terms_vanish);
  REQUIRE(computes([&] { return sum(x, axis); }, reference::sum(x, {axis})));
  REQUIRE(computes([&] { return mean(x, axis); }, reference::mean(x, {axis})));
  REQUIRE(computes([&] { return cumsum(x, axis); }, reference::cumsum(x, axis, false, false)));
}

TEST_CASE("a float32 sum counts past 2^24") {
  const Tensor x = broadcast_to(tensor(1.F), {3 << 23});
  CHECK(computes([&] { return sum(x); }, tensor(float{3 << 23})));
}

TEST_CASE("a huge term does not leak into the sums that do not hold it") {
  constexpr int64_t n = 70;
  const Real huge = GENERATE(1e30, inf, nan);
  Reals values(n * n, 1);
  for (int64_t i = 0; i < n; ++i) values[i * n + i] = huge;
  const Tensor x = tensor_of(values, {n, n}, GENERATE(DType::float32, DType::float64));
  const ScanOptions options{.exclusive = GENERATE(false, true), .reverse = GENERATE(false, true)};
  for (const int64_t axis : {0, 1}) {
    REQUIRE(computes([&] { return cumsum(x, axis, options); },
                     reference::cumsum(x, axis, options.exclusive, options.reverse)));
  }
}

}  // namespace
}  // namespace subgrad::test
