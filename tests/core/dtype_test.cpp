#include "support/support.hpp"

namespace subgrad::test {
namespace {

using enum DType;

TEST_CASE("dtypes promote as in PyTorch, whatever the rank") {
  // torch.promote_types, in the order of `all_dtypes`.
  constexpr DType table[10][10] = {
      {boolean, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64},
      {uint8, uint8, int16, int16, int32, int64, float16, bfloat16, float32, float64},
      {int8, int16, int8, int16, int32, int64, float16, bfloat16, float32, float64},
      {int16, int16, int16, int16, int32, int64, float16, bfloat16, float32, float64},
      {int32, int32, int32, int32, int32, int64, float16, bfloat16, float32, float64},
      {int64, int64, int64, int64, int64, int64, float16, bfloat16, float32, float64},
      {float16, float16, float16, float16, float16, float16, float16, float32, float32, float64},
      {bfloat16, bfloat16, bfloat16, bfloat16, bfloat16, bfloat16, float32, bfloat16, float32, float64},
      {float32, float32, float32, float32, float32, float32, float32, float32, float32, float64},
      {float64, float64, float64, float64, float64, float64, float64, float64, float64, float64},
  };
  for (size_t i = 0; i < all_dtypes.size(); ++i) {
    for (size_t j = 0; j < all_dtypes.size(); ++j) {
      CHECK(promote(all_dtypes[i], all_dtypes[j]) == table[i][j]);
      CHECK((ones({2}, all_dtypes[i]) * ones({}, all_dtypes[j])).dtype() == table[i][j]);
    }
  }
}

TEST_CASE("a dtype is found by its name") {
  for (const DType dtype : all_dtypes) CHECK(dtype_named(name_of(dtype)) == dtype);
  CHECK(dtype_named("bool") == boolean);
  CHECK_FALSE(dtype_named("float").has_value());
}

TEST_CASE("the dtype of a new tensor follows the C++ type") {
  CHECK(tensor(true).dtype() == boolean);
  CHECK(tensor(uint8_t{1}).dtype() == uint8);
  CHECK(tensor(int8_t{1}).dtype() == int8);
  CHECK(tensor(int16_t{1}).dtype() == int16);
  CHECK(tensor(1).dtype() == int32);
  CHECK(tensor(1LL).dtype() == int64);
  CHECK(tensor(Float16(1.F)).dtype() == float16);
  CHECK(tensor(BFloat16(1.F)).dtype() == bfloat16);
  CHECK(tensor(1.F).dtype() == float32);
  CHECK(tensor(1.0).dtype() == float64);
}

TEST_CASE("a C++ number never widens a tensor of its own kind") {
  for (const DType dtype : all_dtypes) {
    const Tensor x = ones({2}, dtype);
    CAPTURE(dtype);
    CHECK((x * true).dtype() == dtype);
    CHECK((int64_t{2} + x).dtype() == (dtype == boolean ? int64 : dtype));
    CHECK((x * 2.0).dtype() == (is_floating(dtype) ? dtype : float32));
    CHECK((x / 2).dtype() == (is_floating(dtype) ? dtype : float32));
    CHECK(minimum(x, 0.5).dtype() == (is_floating(dtype) ? dtype : float32));
  }
}

TEST_CASE("a C++ number keeps the digits that the computation can use") {
  CHECK(same(tensor(1.0) * 0.1, tensor(0.1)));
  CHECK(same(tensor(int64_t{1}) + ((int64_t{1} << 60) + 1), tensor((int64_t{1} << 60) + 2)));
  CHECK(same(1 - tensor({3, 5}), tensor({-2, -4})));
  CHECK(same(1 / tensor({2, 0}), tensor({0.5F, static_cast<float>(inf)})));
  // As in PyTorch: 65536 is beyond float16, but the arithmetic is in float32.
  CHECK(same(tensor(Float16(0.25F)) * 65536.0, tensor(Float16(16384.F))));
}

TEST_CASE("a comparison with a number beyond the dtype is still true to the values") {
  const Tensor bytes = tensor<uint8_t>({0, 44, 255});
  CHECK(same(bytes < 300, tensor({true, true, true})));
  CHECK(same(bytes == -1, tensor({false, false, false})));
  CHECK(same(bytes > 43.5, tensor({false, true, true})));
}

TEST_CASE("sums widen narrow integers, and cast first when given a dtype") {
  const Tensor x = tensor<int8_t>({100, 100, 100});
  CHECK(same(sum(x), tensor(300)));
  CHECK(same(cumsum(x, 0), tensor({100, 200, 300})));
  CHECK(same(sum(x, all_axes, {.dtype = int8}), tensor(int8_t{44})));
  CHECK(same(mean(x, all_axes, {.dtype = float64}), tensor(100.0)));
  CHECK(same(sum(tensor({0.9, 1.9}), 0, {.dtype = int64}), tensor(int64_t{1})));
  CHECK(same(cumsum(tensor({INT32_MAX, 1}), 0, {.dtype = int64}), tensor<int64_t>({INT32_MAX, int64_t{1} << 31})));
}

}  // namespace
}  // namespace subgrad::test
