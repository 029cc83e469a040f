#pragma once

#include <subgrad/core/base/isa.hpp>

#include <type_traits>

namespace subgrad::detail::kernels::cpu {

/// Calls `f` with the active ISA as a constant: `on_active_isa([&](auto isa) { return fold_loops<isa>(...); })`.
/// Each file in isa/ specialises such a template for the ISA that it is being compiled for.
template <class F>
auto on_active_isa(F f) {
#ifdef __x86_64__
#ifndef SUBGRAD_BASELINE_ISA
  const Isa isa = active_isa();
  if (isa == Isa::avx512) return f(std::integral_constant<Isa, Isa::avx512>());
  if (isa == Isa::avx2) return f(std::integral_constant<Isa, Isa::avx2>());
#endif
  return f(std::integral_constant<Isa, Isa::sse2>());
#else
  return f(std::integral_constant<Isa, Isa::neon>());
#endif
}

}  // namespace subgrad::detail::kernels::cpu
