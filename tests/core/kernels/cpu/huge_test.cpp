// Tensors of more than 2^31 elements. They take 9 GiB and a minute, so they run only as `cpu_tests [huge]`.

#include <cstdlib>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

constexpr int64_t edge = int64_t{1} << 31;
constexpr int64_t count = edge + 2'000'003;

/// Zeros that take no memory until they are written to, which leaves the room for a result of their size.
Tensor sparse_zeros(const Shape& shape) {
  const std::shared_ptr<float> elements(static_cast<float*>(std::calloc(numel(shape), sizeof(float))), std::free);
  REQUIRE(elements != nullptr);
  return wrap(elements.get(), shape, {.owner = elements});
}

int64_t number(const Tensor& x) { return x.item<int64_t>(); }

/// Whether `x` has no element but `value`.
bool is_all(const Tensor& x, int64_t value) { return number(reduce_min(x)) == value && number(reduce_max(x)) == value; }

/// Whether the vector `y` holds `marked` at `place`, which this overwrites, and `usual` elsewhere.
bool is_all_but_one(const Tensor& y, int64_t usual, int64_t place, int64_t marked) {
  const int64_t found = number(y[place]);
  assign(y[place], usual);
  return found == marked && is_all(y, usual);
}

TEST_CASE("the total of more than 2^31 elements counts each once", "[.huge]") {
  const DType dtype = GENERATE(DType::int8, DType::float32);
  CAPTURE(dtype);
  const Tensor x = ones({count}, dtype);
  assign(x[edge + 5], 100);
  assign(x[count - 1], -3);
  constexpr int64_t total = count + 99 - 4;
  CHECK(number(sum(x, all_axes, {.dtype = is_floating(dtype) ? DType::float64 : DType::int64})) == total);
  if (is_floating(dtype)) CHECK(sum(x).item<double>() == Approx(total).epsilon(2e-7));
  CHECK(mean(x).item<double>() == Approx(static_cast<double>(total) / count).epsilon(2e-7));
  CHECK(number(reduce_max(x)) == 100);
  CHECK(number(reduce_min(x)) == -3);
}

TEST_CASE("an extreme past element 2^31 is found, and gets its gradient", "[.huge]") {
  const Tensor values = sparse_zeros({count});
  assign(values[edge + 5], 1);
  assign(values[edge + 77], 1);
  assign(values[count - 1], -1);
  CHECK(number(argmax(values)) == edge + 5);
  CHECK(number(argmin(values, 0)) == count - 1);
  const Tensor x = variable(values);
  for (const Ties ties : {Ties::split, Ties::first}) {
    const Tensor g = grad(reduce_max(x, all_axes, {.ties = ties}), {x})[0];
    CHECK(g[edge + 5].item<float>() == (ties == Ties::split ? 0.5F : 1));
    CHECK(sum(g).item<float>() == 1);
  }
}

TEST_CASE("more than 2^31 elements reduce along rows and down columns", "[.huge]") {
  const int64_t cols = GENERATE(int64_t{17}, int64_t{46'349}, edge / 15 + 1000);
  const int64_t rows = edge / cols + 2;
  const Tensor x = sparse_zeros({rows, cols});
  assign(x(-1, -2), 9);
  assign(x(-1, -1), -9);
  for (const int64_t axis : {0, 1}) {
    CAPTURE(rows, cols, axis);
    CHECK(is_all_but_one(reduce_max(x, axis), 0, axis == 0 ? -2 : -1, 9));
    CHECK(is_all_but_one(reduce_min(x, axis), 0, -1, -9));
    CHECK(is_all_but_one(argmax(x, axis), 0, axis == 0 ? -2 : -1, axis == 0 ? rows - 1 : cols - 2));
  }
  assign(x(-1, -1), 0);
  for (const int64_t axis : {0, 1}) {
    CAPTURE(rows, cols, axis);
    const int64_t place = axis == 0 ? -2 : -1;
    CHECK(is_all_but_one(sum(x, axis), 0, place, 9));
    CHECK(mean(x, axis)[place].item<double>() == Approx(9 / static_cast<double>(x.size(axis))).epsilon(2e-7));
  }
}

TEST_CASE("one reduction gives more than 2^31 results", "[.huge]") {
  const Tensor x = ones({2, count}, DType::int8);
  assign(x(1, edge + 1), 9);
  CHECK(is_all_but_one(reduce_max(x, 0), 1, edge + 1, 9));
}

TEST_CASE("more than 2^31 elements scan, along one axis, along rows and down columns", "[.huge]") {
  const auto [cols, axis, reverse] = GENERATE(table<int64_t, int64_t, bool>(
      {{1, 0, false}, {1, 0, true}, {3, 0, false}, {3, 1, true}, {46'349, 0, true}, {46'349, 1, false}}));
  const int64_t rows = count / cols + 1;
  CAPTURE(rows, cols, axis, reverse);
  const Tensor values = sparse_zeros({rows, cols});
  const int64_t col = axis == 0 || reverse ? -1 : 0;
  assign(values(0, col), 1);
  assign(values(-1, col), 2);
  const Tensor y = cumsum(values, axis, {.reverse = reverse});
  if (axis == 0) {
    CHECK(number(y(0, -1)) == (reverse ? 3 : 1));
    CHECK(is_all(y(Slice{1, -1}, -1), reverse ? 2 : 1));
    CHECK(number(y(-1, -1)) == (reverse ? 2 : 3));
    if (cols > 1) CHECK(is_all(y(Slice{}, Slice{0, -1}), 0));
  } else {
    CHECK(is_all(y[0], 1));
    CHECK(is_all(y(Slice{1, -1}), 0));
    CHECK(is_all(y[-1], 2));
  }
}

}  // namespace
}  // namespace subgrad::test
