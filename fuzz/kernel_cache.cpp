#include <subgrad/core/kernels/gpu/kernel_cache.hpp>

#include "harness.hpp"

using namespace subgrad;
using namespace subgrad::detail::kernels::gpu;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  read_cached_kernel(fuzz::stored(data, size));

  // Whatever is stored must come back.
  const std::string binary(fuzz::as_text(data, size));
  const CachedKernel kernel{size % 2 == 0 ? "" : "\n1 target", size % 3 == 0 ? "" : " source", binary};
  cache_kernel("cache", kernel);
  fuzz::require(find_cached_binary("cache", kernel) == binary, "the entry does not read back");
  return 0;
}
