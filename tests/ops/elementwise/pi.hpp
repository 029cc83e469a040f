#pragma once

#include "support/values.hpp"

namespace subgrad::test {

/// In libc++, the constants of <numbers> have only the digits of a double.
inline constexpr Real pi = 3.14159265358979323846264338327950288L;

}  // namespace subgrad::test
