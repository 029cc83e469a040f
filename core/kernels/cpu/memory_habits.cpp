#include <subgrad/core/kernels/cpu/memory_habits.hpp>

namespace subgrad::detail::kernels {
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

MemoryHabits& memory_habits() {
  constexpr MemoryHabits zen{.one_stream = true, .smallest_streamed_bytes = int64_t{24} << 20};
  constexpr MemoryHabits ice_lake{.one_stream = false, .smallest_streamed_bytes = int64_t{12} << 20};
  static MemoryHabits habits = is_amd() ? zen : ice_lake;
  return habits;
}

}  // namespace subgrad::detail::kernels
