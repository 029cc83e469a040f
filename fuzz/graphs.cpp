#include <subgrad/graph/graph_file.hpp>

#include "harness.hpp"

using namespace subgrad;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return fuzz::may_refuse([&] { fuzz::use(read_graph(fuzz::stored(data, size), {.tensor_bytes = 1 << 16})); });
}
