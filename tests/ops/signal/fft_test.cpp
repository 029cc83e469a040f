#include <subgrad/catch2.hpp>

#include <numbers>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

constexpr DType f64 = DType::float64;

auto near(const Tensor& expected) { return CloseTo(expected, {.rtol = 0, .atol = 1e-10}); }

/// -2 pi k / n for whole numbers k.
Tensor angles_of(const Tensor& k, int64_t n) {
  return cast(remainder(k, n), f64) * (-2 * std::numbers::pi / static_cast<double>(n));
}

TEST_CASE("each transform matches the sum that defines it, at every short length") {
  Draw draw(1);
  for (int64_t n = 1; n <= 130; ++n) {
    CAPTURE(n);
    const Tensor angles = angles_of(outer(arange(n), arange(n)), n);
    const Tensor x = draw.tensor({n, 2}, f64, Fill::noise);
    const Tensor y = draw.tensor({n, 2}, f64, Fill::noise);
    const auto [real, imag] = fft(x, y, 0);
    CHECK_THAT(real, near(matmul(cos(angles), x) - matmul(sin(angles), y)));
    CHECK_THAT(imag, near(matmul(sin(angles), x) + matmul(cos(angles), y)));
    CHECK_THAT(ifft(real, imag, 0).real, near(x));
    CHECK_THAT(ifft(real, imag, 0).imag, near(y));
    const ComplexPair half = rfft(x, 0);
    CHECK_THAT(half.real, near(slice(matmul(cos(angles), x), 0, 0, n / 2 + 1)));
    CHECK_THAT(half.imag, near(slice(matmul(sin(angles), x), 0, 0, n / 2 + 1)));
    CHECK(same(half.imag[0], zeros({2}, f64)));
    CHECK_THAT(irfft(half.real, half.imag, 0, {.lengths = {n}}), near(x));
  }
}

TEST_CASE("a long prime length keeps its accuracy") {
  constexpr int64_t n = 100'003;
  const auto [real, imag] = fft(cast(arange(n) == 77, f64), {});
  const Tensor angles = angles_of(arange(n) * 77, n);
  CHECK_THAT(real, CloseTo(cos(angles), {.rtol = 0, .atol = 1e-13}));
  CHECK_THAT(imag, CloseTo(sin(angles), {.rtol = 0, .atol = 1e-13}));
}

TEST_CASE("many lines have the same bits at any thread count", "[threads]") {
  const Tensor x = Draw(1).tensor({301, 58}, DType::float32, Fill::noise);
  CHECK(ignores_thread_count([&] { return rfft(x, all_axes).imag; }));
}

TEST_CASE("stft is the rfft of each frame") {
  const Tensor x = Draw(1).tensor({3, 2, 1000}, f64, Fill::noise);
  const Tensor window = linspace(1, 2, 64, f64);
  const auto [real, imag] = stft(x, 64, {.window = window});
  CHECK(real.shape() == Shape{3, 2, 33, 63});
  CHECK_THAT(imag(ellipsis, 10), near(rfft(slice(x, -1, 128, 192) * window).imag));
  CHECK_THAT(real(ellipsis, 0), near(rfft(take(x, abs(arange(-32, 32)), -1) * window).real));
}

TEST_CASE("the gradient of stft adds up its frames, however they overlap") {
  const Tensor x = variable(Draw(2).tensor({2, 41}, f64, Fill::noise));
  for (const auto& [n, hop] : {std::pair{8, 3}, {8, 8}, {6, 11}, {37, 1}, {40, 500}}) {
    const Tensor places = unsqueeze(arange((41 - n) / hop + 1) * hop, 1) + arange(n);
    const Tensor y = stft(x, n, {.hop = hop, .center = false}).imag;
    const GradOptions upstream{.grad_output = Draw(3).tensor(y.shape(), f64, Fill::noise)};
    CHECK_THAT(grad(y, {x}, upstream)[0], near(grad(transpose(rfft(take(x, places, 1)).imag), {x}, upstream)[0]));
  }
}

TEST_CASE("a quarter turn leaks nothing into a result") {
  const ComplexPair y = rfft(tensor({0.0, 1.0, 0.0, 0.0}));
  CHECK(same(y.real, tensor({1.0, 0.0, -1.0})));
}

TEST_CASE("a transform says what is wrong with its arguments") {
  const Tensor x = ones({2, 3});
  CHECK(throws<ShapeError>([&] { fft(x, x[0]); }, {"fft", "[2, 3]", "imaginary part [3]"}));
  CHECK(throws<ValueError>([] { rfft(ones({2, 0})); }, {"rfft", "length", "not 0"}));
  CHECK(throws<ValueError>([&] { ifft(x, x, {0, 1}, {.lengths = Ints{4}}); }, {"[4]", "as many as the axes"}));
  CHECK(throws<AxisError>([&] { fft(x, x, {1, -1}); }, {"fft"}));
  CHECK(throws<DTypeError>([] { rfft(arange(4)); }, {"rfft", "int64"}));
  CHECK(throws<ShapeError>([&] { stft(x, 6); }, {"stft", "reflected from only 3"}));
  CHECK(throws<ShapeError>([&] { stft(x, 4, {.center = false}); }, {"does not fit"}));
  CHECK(throws<ShapeError>([&] { stft(x, 2, {.window = x[0]}); }, {"at most 2"}));
  CHECK(throws<ValueError>([&] { stft(x, 2, {.hop = 0}); }, {"hop"}));
}

}  // namespace
}  // namespace subgrad::test
