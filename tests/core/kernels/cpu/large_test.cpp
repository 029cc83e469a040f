// The paths that only results too large for the cache take. Each is held against the same op on small parts.

#include <subgrad/core/base/scoped_value.hpp>
#include <subgrad/core/kernels/cpu/memory/stream.hpp>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

const int64_t streamed_floats = detail::kernels::cpu::cache_tuning().smallest_streamed_bytes / 4;

/// Small whole numbers, whose sums are exact in any order.
Tensor whole_numbers(const Shape& shape) { return cast(randint(-3, 4, shape, DType::int8), DType::float32); }

/// Whether `f` gives for all rows of `x` what it gives for an eighth of them at a time.
Verdict works_by_parts(detail::FunctionRef<Tensor(const Tensor&)> f, const Tensor& x) {
  const Tensor whole = f(x);
  const int64_t step = x.size(0) / 8 + 1;
  for (int64_t first = 0; first < x.size(0); first += step) {
    const Tensor differs = slice(whole, 0, first, first + step) != f(slice(x, 0, first, first + step));
    if (reduce_max(differs).item<bool>()) return {"a part differs from row " + std::to_string(first) + " on"};
  }
  return {};
}

TEST_CASE("a streamed result is that of its parts") {
  const int64_t cols = GENERATE(3, 37, 1001, 70001, 200003);
  const Tensor x = whole_numbers({streamed_floats / cols + 1, cols});
  const Tensor row = whole_numbers({cols});
  CAPTURE(cols);
  on_each_isa([&] {
    CHECK(works_by_parts([](const Tensor& v) { return v * v; }, x));
    CHECK(works_by_parts([&](const Tensor& v) { return minimum(v, row); }, x));
    CHECK(works_by_parts([](const Tensor& v) { return clone(v); }, x));
    CHECK(works_by_parts([](const Tensor& v) { return clone(flip(v, 1)); }, x));
    CHECK(works_by_parts([](const Tensor& v) { return clone(v); }, transpose(x)));
    CHECK(works_by_parts([](const Tensor& v) { return cast(v, DType::int32); }, x));
    CHECK(works_by_parts([](const Tensor& v) { return clone(broadcast_to(slice(v, 1, 0, 1), v.shape())); }, x));
    CHECK(works_by_parts([](const Tensor& v) { return cumsum(v, 1); }, x));
    CHECK(works_by_parts([](const Tensor& v) { return cumsum(v, 1, {.exclusive = true, .reverse = true}); }, x));
    CHECK(works_by_parts(
        [](const Tensor& v) {
          return gradient_of([](const Tensor& leaf) { return reduce_max(leaf, 1); }, v, ones({v.size(0)}));
        },
        x));
  });
}

TEST_CASE("long rows that are read side by side each keep their own total") {
  Draw draw(20);
  const Tensor x =
      draw.tensor(GENERATE(Shape{131, 1101}, Shape{43, 301}), GENERATE(DType::float32, DType::int64), Fill::noise);
  CHECK(computes([&] { return sum(x, 1); }, reference::sum(x, {1})));
  CHECK(computes([&] { return reduce_min(x, 1); }, reference::extreme(reference::Side::min, x, {1})));
}

TEST_CASE("an extreme is found at every place of a long row, in one stream or in eight") {
  const detail::ScopedValue streams(detail::kernels::cpu::cache_tuning().one_stream, GENERATE(false, true));
  const DType dtype = GENERATE(DType::float32, DType::int64, DType::int8);
  // Row i has its extreme at place i, and an odd length starts the rows at every alignment.
  const int64_t cols = GENERATE(1023, 1024, 2047, 2048, 2177);
  const Tensor x = cast(unsqueeze(arange(cols), 1) == arange(cols), dtype);
  const Tensor negated = -x;
  on_each_isa([&] {
    CHECK(same(reduce_max(x, 1), ones({cols}, dtype)));
    CHECK(same(reduce_min(negated, 1), -ones({cols}, dtype)));
  });
}

TEST_CASE("a maximum that is taken by groups sees a NaN, a +0 or an infinity at every place") {
  const detail::ScopedValue streams(detail::kernels::cpu::cache_tuning().one_stream, GENERATE(false, true));
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const int64_t n = GENERATE(65, 577, 1031);
  const Tensor diagonal = unsqueeze(arange(n), 1) == arange(n);
  // A row of -inf with one +inf has a sum of NaN, though it holds none.
  for (const auto& [background, largest] : {std::pair<Real, Real>{1, nan}, {-0.0, 0.0}, {-1, -0.0}, {-inf, inf}}) {
    CAPTURE(dtype, n, background, largest);
    const Tensor x = where(diagonal, tensor_of({largest}, {}, dtype), tensor_of({background}, {}, dtype));
    const Tensor expected = tensor_of(Reals(n, largest), {n}, dtype);
    on_each_isa([&] {
      CHECK(same(reduce_max(x, 0), expected));
      CHECK(same(reduce_max(x, 1), expected));
    });
  }
}

TEST_CASE("bands from the eighths of a block take each row once") {
  const int64_t rows = GENERATE(7, 8, 9, 15, 16, 23, 71, 130);
  const Tensor x = whole_numbers({rows, GENERATE(9, 16, 37, 100)});
  CHECK(computes([&] { return sum(x, 0); }, reference::sum(x, {0})));
}

TEST_CASE("small planes that share a block each keep their own totals") {
  Draw draw(21);
  const Shape shape = GENERATE(Shape{701, 9, 3}, Shape{3, 61, 139, 2}, Shape{90, 2, 24}, Shape{90, 24, 5});
  const Tensor x = draw.strided(shape, GENERATE(DType::float32, DType::int8), Fill::noise);
  for (const int64_t axis : {x.rank() - 2, x.rank() - 1}) {
    CHECK(computes([&] { return sum(x, axis); }, reference::sum(x, {axis})));
    CHECK(computes([&] { return reduce_max(x, axis); }, reference::extreme(reference::Side::max, x, {axis})));
  }
}

TEST_CASE("a broadcast gradient that is summed by blocks is that of the composed rule") {
  const Shape other = GENERATE(Shape{}, Shape{67}, Shape{5, 1}, Shape{1003, 1, 1}, Shape{1003, 1, 67});
  const Tensor x = whole_numbers({1003, 5, 67});
  const Tensor y = whole_numbers(other);
  const Tensor upstream = whole_numbers(x.shape()) + 4;
  const auto scaled = [&](const Tensor& leaf) { return leaf * (x + 4); };
  const auto capped = [&](const Tensor& leaf) { return minimum(x, leaf); };
  CHECK(has_gradient(scaled, y, upstream, gradient_of(scaled, y, upstream, true)));
  CHECK(has_gradient(capped, y, upstream, gradient_of(capped, y, upstream, true)));
}

}  // namespace
}  // namespace subgrad::test
