#pragma once

#include <cstdint>

namespace subgrad {

/// Where the gradient goes when several elements share the extreme value. NaNs tie with each other, as do -0 and +0.
enum class Ties : uint8_t {
  split,  ///< shared equally
  first,  ///< all to the lowest row-major index; in `minimum(x, y)`, to x
  last,   ///< all to the highest; in `minimum(x, y)`, to y
  all,    ///< whole to each, which is not a subgradient
};

constexpr const char* name_of(Ties ties) {
  constexpr const char* names[] = {"split", "first", "last", "all"};
  return names[static_cast<int>(ties)];
}

}  // namespace subgrad
