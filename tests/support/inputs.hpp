#pragma once

// Seeded inputs for property tests. None of them draws from the library's own random stream.

#include <subgrad/check/fuzz/draw.hpp>

#include <iosfwd>
#include <span>

#include "support/values.hpp"

namespace subgrad::test {

using detail::Draw;
using detail::edge_lengths;
using detail::Fill;
using detail::placed;
using detail::Placement;

inline constexpr std::array all_fills{Fill::ties, Fill::distinct, Fill::noise, Fill::specials, Fill::limits};
inline constexpr std::array all_placements{Placement::dense,   Placement::permuted, Placement::flipped,
                                           Placement::stepped, Placement::offset,   Placement::broadcast};

/// An input, and the axes to reduce. A scan runs along the first of them.
struct Trial {
  Tensor x;
  Ints axes;
  /// For whatever else the test needs.
  Draw& draw;
};
/// Prints what it takes to repeat a trial.
std::ostream& operator<<(std::ostream& out, const Trial& trial);

/// Runs `body` on inputs with every edge length as a row, a column and a count of either, and on random shapes.
/// Small shapes come in all of `dtypes`, dense and strided; large ones take turns.
void for_each_trial(std::span<const DType> dtypes, std::span<const Fill> fills,
                    detail::FunctionRef<void(const Trial&)> body);

}  // namespace subgrad::test
