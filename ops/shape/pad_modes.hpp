#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

/// What lies beyond the ends of a b c d.
enum class PadMode : uint8_t {
  zeros,      ///< 0 0 | a b c d | 0 0
  reflect,    ///< c b | a b c d | c b
  replicate,  ///< a a | a b c d | d d
  circular,   ///< c d | a b c d | a b
};

constexpr const char* name_of(PadMode mode) {
  constexpr const char* names[] = {"zeros", "reflect", "replicate", "circular"};
  return names[static_cast<int>(mode)];
}

/// `x` with a border that `mode` fills. `before` and `after` give its width on each of the last axes. A border that is
/// wider than its axis goes on reflecting or wrapping.
Tensor pad_with(const Tensor& x, const Ints& before, const Ints& after, PadMode mode);

}  // namespace subgrad
