#include <subgrad/core/kernels/cpu/memory/cache_tuning.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

bool is_early_zen() {
#ifdef __x86_64__
  return __builtin_cpu_is("amdfam17h");
#else
  return false;
#endif
}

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
  constexpr CacheTuning zen_2{.one_stream = false, .smallest_streamed_bytes = zen.smallest_streamed_bytes};
  static CacheTuning tuning = !is_amd() ? ice_lake : is_early_zen() ? zen_2 : zen;
  return tuning;
}

}  // namespace subgrad::detail::kernels::cpu
