#include <subgrad/core/kernels/cpu/memory/cache_tuning.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

bool is_amd() {
#ifdef __x86_64__
  __builtin_cpu_init();
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace

CacheTuning& cache_tuning() {
  constexpr CacheTuning zen{.one_stream = true, .smallest_streamed_bytes = int64_t{24} << 20};
  constexpr CacheTuning ice_lake{.one_stream = false, .smallest_streamed_bytes = int64_t{12} << 20};
  static CacheTuning tuning = is_amd() ? zen : ice_lake;
  return tuning;
}

}  // namespace subgrad::detail::kernels::cpu
