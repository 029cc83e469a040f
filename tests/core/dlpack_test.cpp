#if __has_include(<dlpack/dlpack.h>)

#include <subgrad/dlpack.hpp>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// What another library would hand over: two rows of three, from the second of seven numbers on.
struct Foreign {
  float values[7] = {9, 0, 1, 2, 3, 4, 5};
  int64_t shape[2] = {2, 3};
  int deletions = 0;
  DLManagedTensor managed{{values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, sizeof(float)},
                          this,
                          [](DLManagedTensor* self) { ++static_cast<Foreign*>(self->manager_ctx)->deletions; }};
};

TEST_CASE("a tensor from DLPack shares its memory, and gives it back after its last view") {
  Foreign foreign;
  Tensor row = from_dlpack(&foreign.managed)[1];
  CHECK(same(row, tensor({3.F, 4.F, 5.F})));
  assign(row, 7);
  CHECK(foreign.values[6] == 7);
  CHECK(foreign.deletions == 0);
  row = {};
  CHECK(foreign.deletions == 1);
}

TEST_CASE("a tensor that subgrad cannot hold is refused by name, and given back") {
  const auto refuses = [](auto change, const char* words) {
    Foreign foreign;
    change(foreign.managed.dl_tensor);
    CHECK(throws<Error>([&] { from_dlpack(&foreign.managed); }, {"from_dlpack: ", words}));
    CHECK(foreign.deletions == 1);
  };
  refuses([](DLTensor& x) { x.dtype = {kDLComplex, 64, 1}; }, "no dtype");
  refuses([](DLTensor& x) { x.dtype.lanes = 4; }, "4 lanes");
  refuses([](DLTensor& x) { x.device.device_type = kDLMetal; }, "type 8");
  refuses([](DLTensor& x) { x.byte_offset = 1; }, "aligned");
  refuses([](DLTensor& x) { x.ndim = -1; }, "rank");
  refuses([](DLTensor& x) { x.shape[0] = -2; }, "-2");
}

TEST_CASE("a tensor is exported with DLPack's codes, and outlives its handle") {
  DLManagedTensor* const managed = to_dlpack(transpose(reshape(arange(0, 8, 1, DType::int16), {2, 4}))[Slice{1, 4}]);
  const DLTensor& x = managed->dl_tensor;
  CHECK(std::vector<int64_t>{x.device.device_type, x.ndim, x.shape[0], x.shape[1], x.strides[0], x.strides[1]} ==
        std::vector<int64_t>{1, 2, 3, 2, 1, 4});
  CHECK(x.byte_offset == 0);
  CHECK(static_cast<const int16_t*>(x.data)[4] == 5);
  managed->deleter(managed);

  for (const auto& [dtype, code] :
       {std::pair{DType::int8, 0}, {DType::uint8, 1}, {DType::float16, 2}, {DType::bfloat16, 4}, {DType::boolean, 6}}) {
    const Tensor original = ones({3}, dtype);
    DLManagedTensor* const exported = to_dlpack(original);
    CHECK(exported->dl_tensor.dtype.code == code);
    CHECK(same(from_dlpack(exported), original));
  }
  CHECK(from_dlpack(to_dlpack(zeros({0, 3}))).shape() == Shape{0, 3});
  CHECK(from_dlpack(to_dlpack(tensor(2.5))).item<double>() == 2.5);
}

TEST_CASE("a tracked or read-only tensor is not handed out for writing") {
  const float constant = 1;
  CHECK(throws<AutogradError>([] { static_cast<void>(to_dlpack(variable(ones({1})))); }, {"detach"}));
  CHECK(throws<ValueError>([&] { static_cast<void>(to_dlpack(wrap(&constant, {1}))); }, {"read-only"}));
#ifdef DLPACK_MAJOR_VERSION
  const Tensor returned = from_dlpack(to_dlpack<DLManagedTensorVersioned>(wrap(&constant, {1})));
  CHECK(throws<ValueError>([&] { assign(returned, 0); }, {"const"}));
#endif
}

}  // namespace
}  // namespace subgrad::test

#endif
