// Which of the processor's units multiplies 16-bit elements.

#include <subgrad/core/base/system/machine.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_loops.hpp>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace subgrad::detail::kernels::cpu {
namespace {

#ifdef __x86_64__
bool may_use_amx() {
  constexpr unsigned bfloat16_and_tiles = 1U << 22U | 1U << 24U;
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
         (features & bfloat16_and_tiles) == bfloat16_and_tiles && request_amx_tiles();
}
#endif

std::optional<GemmLoops> bfloat16_unit() {
  if (modelled_bfloat16_unit) return modelled_bfloat16_unit;
#ifdef __x86_64__
  if (active_isa() != Isa::avx512) return std::nullopt;
  static const bool has_amx = may_use_amx();
  if (has_amx) return active_gemm_loops(Multiplier::bfloat16_amx);
  if (__builtin_cpu_supports("avx512bf16")) return active_gemm_loops(Multiplier::bfloat16_pairs);
#endif
  return std::nullopt;
}

Multiplier int16_multiplier() {
#ifdef __x86_64__
  if (active_isa() == Isa::avx512 && __builtin_cpu_supports("avx512vnni")) return Multiplier::int16_pairs_vnni;
#endif
  return Multiplier::int16_pairs;
}

}  // namespace

GemmLoops active_gemm_loops(Multiplier multiplier) {
  return on_active_isa([&](auto isa) { return gemm_loops<isa>(multiplier); });
}

GemmLoops loops_for(DType sums, DType a, DType b) {
  if (!is_floating(sums)) return active_gemm_loops(int16_multiplier());
  if (a == DType::bfloat16 && b == DType::bfloat16) {
    if (const std::optional<GemmLoops> unit = bfloat16_unit()) return *unit;
  }
  return active_gemm_loops(sums == DType::float32 ? Multiplier::float32 : Multiplier::float64);
}

bool has_half_unit(DType dtype) { return dtype == DType::bfloat16 && bfloat16_unit().has_value(); }

}  // namespace subgrad::detail::kernels::cpu
