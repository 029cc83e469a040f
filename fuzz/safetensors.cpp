#include <subgrad/io/safetensors.hpp>

#include "harness.hpp"

using namespace subgrad;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return fuzz::may_refuse([&] {
    const SafetensorsFile file(fuzz::stored(data, size), {.max_bytes = fuzz::most_bytes});
    for (const std::string& name : file.names()) fuzz::may_refuse([&] { fuzz::touch(file.read(name)); });
    file.read_all();
    file.read("absent");
  });
}
