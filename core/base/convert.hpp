#pragma once

#include <subgrad/core/base/dtype.hpp>

#include <limits>
#include <type_traits>

namespace subgrad::detail {

/// One element as another type, defined for every value. Floats round to nearest. A float becomes an integer by
/// dropping its fraction and saturating at 32 bits (64 for int64), with 0 for NaN. Integers wrap.
template <class To, class From>
[[gnu::always_inline]] constexpr To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (HalfType<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (HalfType<To>) {
    using Exact = std::conditional_t<std::is_same_v<From, float> || sizeof(From) < 4, float, double>;
    return To(static_cast<Exact>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Wide = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr Wide lowest = std::numeric_limits<Wide>::min();
    constexpr Wide highest = std::numeric_limits<Wide>::max();
    constexpr From edge = -static_cast<From>(lowest);
    const auto inside = static_cast<Wide>(value > -edge && value < edge ? value : 0);
    return static_cast<To>(value >= edge ? highest : value <= -edge ? lowest : inside);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace subgrad::detail
