#pragma once

#include <cstdint>
#include <vector>

namespace subgrad {

/// An instruction set that the kernels are compiled for. `avx2` includes FMA and F16C; `avx512` is F, CD, DQ, BW and
/// VL.
enum class Isa : uint8_t { sse2, avx2, avx512, neon };

const char* name_of(Isa isa);

/// The instruction sets that this processor runs, the widest last.
std::vector<Isa> supported_isas();

/// The one in use: the widest supported, capped by `SUBGRAD_ISA`. An unknown name there is a `ValueError`.
Isa active_isa();

namespace detail {

/// Switches to a supported ISA, so that one test process can cover all of them. No op may be running.
void set_active_isa(Isa isa);

}  // namespace detail
}  // namespace subgrad
