#include <subgrad/io/safetensors.hpp>

#include "harness.hpp"

using namespace subgrad;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return fuzz::may_refuse([&] {
    const SafetensorsFile file(fuzz::stored(data, size, "input.index.json"), {.max_bytes = fuzz::most_bytes});
    for (const auto& [name, x] : file.read_all()) fuzz::touch(x);
  });
}
