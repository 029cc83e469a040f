// The CUDA driver's copies and addresses, on mock_driver.cpp.

#include "support/support.hpp"

#if __has_include(<dlpack/dlpack.h>)
#include <subgrad/dlpack.hpp>
#endif

namespace subgrad::test {
namespace {

TEST_CASE("uploads arrive whole, though they go round the pinned memory before any is waited for", "[mock]") {
  const auto values = [](int64_t count) { return arange(count, 2 * count, 1, DType::int32); };
  const Ints counts{3, 9'000'001, 5, 20'000'000, 1000, 8'388'608, 7};
  Tensors sent;
  for (const int64_t count : counts) sent.push_back(to(values(count), "cuda"));
  for (size_t i = 0; i < sent.size(); ++i) CHECK(all(to(sent[i], "cpu") == values(counts[i])).item<bool>());
}

#if __has_include(<dlpack/dlpack.h>)
TEST_CASE("DLPack names a card by its number, and an element by its address", "[mock]") {
  DLManagedTensor* const managed = to_dlpack(to(tensor({{1.F, 2.F}, {3.F, 4.F}}), "cuda:1")[1]);
  DLTensor& x = managed->dl_tensor;
  CHECK((x.device.device_type == kDLCUDA && x.device.device_id == 1 && x.byte_offset == 0));
  CHECK(*static_cast<const float*>(x.data) == 3);
  x.byte_offset = sizeof(float);
  x.shape[0] = 1;
  const Tensor returned = from_dlpack(managed);
  CHECK(returned.device() == Device("cuda:1"));
  CHECK(returned.item<float>() == 4);
}
#endif

}  // namespace
}  // namespace subgrad::test
