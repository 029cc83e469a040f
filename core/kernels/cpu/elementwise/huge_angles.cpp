#include <subgrad/core/kernels/cpu/elementwise/huge_angles.hpp>

#include <array>
#include <cmath>
#include <cstdint>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The bits of 2 / pi, from 64 places before its point.
constexpr std::array<uint64_t, 20> two_over_pi{
    0x0000000000000000, 0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041, 0xFE5163ABDEBBC561,
    0xB7246E3A424DD2E0, 0x06492EEA09D1921C, 0xFE1DEB1CB129A73E, 0xE88235F52EBB4484, 0xE99C7026B45F7E41,
    0x3991D639835339F4, 0x9C845F8BBDF9283B, 0x1FF897FFDE05980F, 0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7,
    0x4F463F669E5FEA2D, 0x7527BAC7EBE5F17B, 0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B6BAB};

/// An angle as quarter turns, modulo 4, and a rest of at most pi / 4.
struct QuarterTurns {
  unsigned count = 0;
  double rest = NAN;

  explicit QuarterTurns(double angle) {
    if (!std::isfinite(angle)) return;
    int exponent = 0;
    const auto digits = static_cast<uint64_t>(std::ldexp(std::frexp(std::abs(angle), &exponent), 53));
    // Earlier bits of 2 / pi add only whole turns.
    const int first = exponent - 53 - 2 + 64;
    const auto word = [&](int k) -> __uint128_t {
      const __uint128_t pair = __uint128_t{two_over_pi[first / 64 + k]} << 64U | two_over_pi[first / 64 + k + 1];
      return static_cast<uint64_t>(pair >> (64 - first % 64));
    };
    // Two bits before the point, and 126 after it. No double lies closer than 2^-61 to a quarter turn.
    __uint128_t turns = (digits * word(0) << 64U) + digits * word(1) + (digits * word(2) >> 64U);
    if (angle < 0) turns = -turns;
    count = static_cast<unsigned>((turns + (__uint128_t{1} << 125U)) >> 126U);
    constexpr long double pi =
        3.14159265358979323846264338327950288L;  // that of libc++ has only the digits of a double
    const auto fraction = static_cast<long double>(static_cast<__int128_t>(turns << 2U));
    rest = static_cast<double>(fraction * (pi * 0x1p-129L));
  }

  /// The sine of the angle after `more` quarter turns.
  double sine(unsigned more) const {
    const double size = (count + more) % 2 == 0 ? std::sin(rest) : std::cos(rest);
    return (count + more) % 4 < 2 ? size : -size;
  }
};

}  // namespace

double huge_sine(double angle) { return QuarterTurns(angle).sine(0); }

double huge_cosine(double angle) { return QuarterTurns(angle).sine(1); }

double huge_tangent(double angle) {
  const QuarterTurns turns(angle);
  return turns.count % 2 == 0 ? std::tan(turns.rest) : -1 / std::tan(turns.rest);
}

}  // namespace subgrad::detail::kernels::cpu
