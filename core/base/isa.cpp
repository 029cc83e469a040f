#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/isa.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

namespace subgrad {
namespace {

#ifdef __x86_64__
#ifdef SUBGRAD_BASELINE_ISA
constexpr std::array built_isas{Isa::sse2};
#else
constexpr std::array built_isas{Isa::sse2, Isa::avx2, Isa::avx512};
#endif

bool runs_here(Isa isa) {
  __builtin_cpu_init();  // an op may run in a static initialiser, before the runtime has done this
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512vl");
  return isa == Isa::sse2 || (avx2 && (isa == Isa::avx2 || avx512));
}
#else
constexpr std::array built_isas{Isa::neon};

bool runs_here(Isa /*isa*/) { return true; }
#endif

Isa choose_isa() {
  const Isa widest = supported_isas().back();
  const char* cap = std::getenv("SUBGRAD_ISA");
  if (cap == nullptr || *cap == '\0') return widest;
  std::string names;
  for (const Isa isa : built_isas) {
    if (std::string_view(cap) == name_of(isa)) return std::min(isa, widest);
    names += detail::text(names.empty() ? "" : ", ", name_of(isa));
  }
  throw ValueError(detail::text("SUBGRAD_ISA is \"", cap, "\"; use one of ", names));
}

Isa& chosen_isa() {
  static Isa isa = choose_isa();
  return isa;
}

}  // namespace

const char* name_of(Isa isa) {
  constexpr std::array names{"sse2", "avx2", "avx512", "neon"};
  return names.at(static_cast<size_t>(isa));
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas;
  std::copy_if(built_isas.begin(), built_isas.end(), std::back_inserter(isas), runs_here);
  return isas;
}

Isa active_isa() { return chosen_isa(); }

void detail::set_active_isa(Isa isa) { chosen_isa() = isa; }

}  // namespace subgrad
