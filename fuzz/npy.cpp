#include <subgrad/io/npy.hpp>

#include "harness.hpp"

using namespace subgrad;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return fuzz::may_refuse([&] { fuzz::touch(read_npy(fuzz::stored(data, size), {.max_bytes = fuzz::most_bytes})); });
}
