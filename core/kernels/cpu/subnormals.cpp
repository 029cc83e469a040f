#include <subgrad/core/kernels/cpu/subnormals.hpp>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace subgrad::detail::kernels::cpu {
namespace {

#ifdef __x86_64__
constexpr uint64_t flush_bits = _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;

uint64_t mode() { return _mm_getcsr(); }
void set_mode(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#else
constexpr uint64_t flush_bits = uint64_t{1} << 24;  // FZ in AArch64's FPCR

uint64_t mode() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_mode(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#endif

}  // namespace

FlushSubnormals::FlushSubnormals() : callers_mode_(mode()) { set_mode(callers_mode_ | flush_bits); }

FlushSubnormals::~FlushSubnormals() { set_mode(callers_mode_); }

}  // namespace subgrad::detail::kernels::cpu
