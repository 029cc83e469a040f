#include "support/support.hpp"

namespace subgrad::test {
namespace {

Verdict multiplies(Draw& draw, const Shape& left, const Shape& right, DType dtype) {
  const Tensor x = draw.strided(left, dtype, Fill::noise);
  const Tensor y = draw.strided(right, dtype, Fill::noise);
  UNSCOPED_INFO(left << " with strides " << x.strides() << " times " << right << " with strides " << y.strides());
  return computes([&] { return matmul(x, y); }, reference::matmul(x, y));
}

TEST_CASE("matmul matches the reference for every dtype, small size and layout") {
  Draw draw(10);
  const std::vector<int64_t> sizes = edge_lengths(32);
  for (const DType dtype : std::span(all_dtypes).subspan(1)) {
    for (int i = 0; i < 150; ++i) {
      const int64_t k = draw.one_of(sizes);
      REQUIRE(multiplies(draw, {draw.one_of(sizes), k}, {k, draw.one_of(sizes)}, dtype));
    }
  }
}

TEST_CASE("matmul matches the reference across its blocks") {
  Draw draw(11);
  for (const int64_t n : edge_lengths(2048)) {
    const DType dtype = n % 3 == 0 ? DType::float64 : DType::float32;
    for (const int64_t m : {1, 19}) {
      REQUIRE(multiplies(draw, {n, 23}, {23, m}, dtype));
      REQUIRE(multiplies(draw, {m, n}, {n, 23}, dtype));
      REQUIRE(multiplies(draw, {m, 23}, {23, n}, dtype));
    }
  }
  REQUIRE(multiplies(draw, {257, 130}, {130, 263}, DType::float32));
}

TEST_CASE("matmul matches the reference on each kind of shape, either operand transposed") {
  Draw draw(13);
  // Short by wide, deep, packed in several blocks, ready to be read in place, and a few rows by a large matrix.
  const Shape sizes = GENERATE(Shape{7, 70, 401}, Shape{5, 19, 4501}, Shape{149, 500, 530}, Shape{50, 32, 33},
                               Shape{3, 2051, 257}, Shape{777, 5, 500});
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const Tensor x = draw.tensor({sizes[0], sizes[2]}, dtype, Fill::noise);
  const Tensor y = draw.tensor({sizes[2], sizes[1]}, dtype, Fill::noise);
  const Expected product = reference::matmul(x, y);
  for (const Tensor& left : {x, placed(x, Placement::permuted)}) {
    for (const Tensor& right : {y, placed(y, Placement::permuted)}) {
      CAPTURE(sizes, left.strides(), right.strides());
      REQUIRE(computes([&] { return matmul(left, right); }, product));
      REQUIRE(ignores_thread_count([&] { return matmul(left, right); }));
    }
  }
}

TEST_CASE("a transposed left operand in several slabs meets every block of the right") {
  const Tensor x = cast(Draw(15).integers({1111, 500}, -3, 3), DType::float64);
  const Tensor y = cast(Draw(16).integers({500, 131}, -3, 3), DType::float64);
  const Tensor turned = placed(x, Placement::permuted);
  CHECK(computes([&] { return matmul(turned, y); },
                 cast(matmul(cast(x, DType::int32), cast(y, DType::int32)), DType::float64)));
}

TEST_CASE("a few rows by a large matrix add the bias once") {
  const Tensor x = Draw(17).integers({5, 700}, -3, 3, DType::int32);
  const Tensor w = Draw(18).integers({700, 801}, -3, 3, DType::int32);
  const Tensor bias = arange(801);
  const auto real = [](const Tensor& v) { return cast(v, DType::float32); };
  CHECK(computes([&] { return linear(real(x), transpose(real(w)), real(bias)); }, real(matmul(x, w) + bias)));
}

TEST_CASE("matmul broadcasts its leading axes") {
  Draw draw(12);
  for (int i = 0; i < 300; ++i) {
    Shape left;
    Shape right;
    for (int64_t axis = draw.between(1, 3); axis > 0; --axis) {
      const int64_t size = draw.between(0, 4);
      for (Shape* shape : {&left, &right}) {
        if (!shape->empty() || draw.coin()) shape->push_back(draw.coin() ? size : 1);
      }
    }
    const int64_t k = draw.between(0, 9);
    for (const int64_t size : {draw.between(1, 9), k}) left.push_back(size);
    for (const int64_t size : {k, draw.between(1, 9)}) right.push_back(size);
    REQUIRE(multiplies(draw, left, right, draw.coin() ? DType::float32 : DType::int64));
  }
}

TEST_CASE("a vector is a row on the left of matmul and a column on the right") {
  const Tensor m = tensor({{1.F, 2.F}, {3.F, 4.F}});
  const Tensor v = tensor({10.F, 1.F});
  CHECK(same(matmul(v, m), tensor({13.F, 24.F})));
  CHECK(same(matmul(m, v), tensor({12.F, 34.F})));
  CHECK(same(matmul(v, v), tensor(101.F)));
  CHECK(same(matmul(v, unsqueeze(m, 0)), tensor<float>({13, 24}, {1, 2})));
}

TEST_CASE("matmul does not skip a zero that meets an infinity") {
  CHECK(computes([] { return matmul(zeros({2, 3}), full({3, 2}, inf)); }, full({2, 2}, nan)));
}

}  // namespace
}  // namespace subgrad::test
