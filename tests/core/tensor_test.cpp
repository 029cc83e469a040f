#include "support/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("nested lists and flat values give row-major tensors") {
  const Tensor x = tensor({{{1, 2, 3}, {4, 5, 6}}});
  CHECK(x.shape() == Shape{1, 2, 3});
  CHECK(x.rank() == 3);
  CHECK(x.numel() == 6);
  CHECK(x.size(-1) == 3);
  CHECK(x.to_vector<double>() == std::vector<double>{1, 2, 3, 4, 5, 6});
  CHECK(same(tensor(std::vector{1, 2, 3, 4, 5, 6}, {1, 2, 3}), x));
  CHECK(tensor(std::vector{true, false}).to_vector<bool>() == std::vector{true, false});
  CHECK(tensor(std::vector<float>{}).shape() == Shape{0});
  CHECK(tensor({{2.5}}).item<int>() == 2);
}

TEST_CASE("a tensor copies the values that it is made from") {
  std::vector<float> values{1, 2};
  const Tensor x = tensor(values);
  values[0] = 9;
  CHECK(x.data<float>()[0] == 1);
}

TEST_CASE("to_vector reads any layout in row-major order") {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  for (const Placement placement : {Placement::permuted, Placement::flipped, Placement::stepped, Placement::offset}) {
    CHECK_FALSE(placed(x, placement).is_contiguous());
    CHECK(placed(x, placement).to_vector<float>() == std::vector<float>{1, 2, 3, 4, 5, 6});
  }
}

TEST_CASE("zeros, ones and full fill every dtype") {
  for (const DType dtype : all_dtypes) {
    for (const int64_t n : {0, 1, 67, 70001}) {
      CHECK(same(zeros({n}, dtype), tensor_of(Reals(n, 0), {n}, dtype)));
      CHECK(same(ones({n}, dtype), tensor_of(Reals(n, 1), {n}, dtype)));
    }
  }
  CHECK(same(full({2}, -0.0), tensor({-0.F, -0.F})));
  CHECK(same(full({}, INT64_MAX, DType::int64), tensor(INT64_MAX)));
}

TEST_CASE("the _like forms copy the shape and the dtype, but not the history") {
  const Tensor x = variable(tensor({1.0, 2.0}));
  CHECK(same(zeros_like(x), tensor({0.0, 0.0})));
  CHECK(same(ones_like(x, DType::int32), tensor({1, 1})));
  CHECK(same(full_like(x, 7), tensor({7.0, 7.0})));
  CHECK_FALSE(zeros_like(x).requires_grad());
}

TEST_CASE("arange stops short of its end") {
  CHECK(same(arange(3), tensor<int64_t>({0, 1, 2})));
  CHECK(same(arange(5, -2, -3), tensor<int64_t>({5, 2, -1})));
  CHECK(same(arange(0, 1, 0.25), tensor({0.F, 0.25F, 0.5F, 0.75F})));
  CHECK(same(arange(2, DType::float64), tensor({0.0, 1.0})));
  CHECK(same(arange(INT64_MAX - 2, INT64_MAX), tensor({INT64_MAX - 2, INT64_MAX - 1})));
  CHECK(arange(3, 1).shape() == Shape{0});
}

TEST_CASE("a view outlives the tensor that it came from") {
  Tensor x = arange(5);
  const Tensor tail = slice(x, 0, 3);
  x = arange(10, 15);
  CHECK(same(tail, tensor<int64_t>({3, 4})));
}

}  // namespace
}  // namespace subgrad::test
