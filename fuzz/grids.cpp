#include <subgrad/check/cases/generate.hpp>

#include "harness.hpp"

using namespace subgrad;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return fuzz::may_refuse([&] { detail::generate_file(fuzz::stored(data, size), "output", {fuzz::case_limits, 16}); });
}
