#include <subgrad/onnx.hpp>

#include "harness.hpp"

using namespace subgrad;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return fuzz::may_refuse(
      [&] { fuzz::use(read_onnx(fuzz::stored(data, size), {.tensor_bytes = 1 << 18, .values = 2000})); });
}
