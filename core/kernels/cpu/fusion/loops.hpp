#pragma once

#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/fusion/tiling.hpp>

namespace subgrad::detail::kernels::cpu {

/// An instruction with the loop that runs it. A map may have taken in those before it, and then has their operands.
struct Operation : Instruction {
  MapLoop loop = nullptr;
  /// Set for one that a later operation has taken in.
  bool is_absorbed = false;
};

/// One for each instruction. A simple function costs less than storing and loading its value, so arithmetic is
/// joined into compound loops.
std::vector<Operation> choose_loops(const Fusion& fusion, const Tiling& tiling);

}  // namespace subgrad::detail::kernels::cpu
