#pragma once

// Fourier transforms of the lines along one axis. Each lane of a vector takes a line of its own, in float64, so a
// line's result does not depend on its neighbours.

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>

namespace subgrad::detail::kernels::cpu {

enum class Transform : uint8_t {
  forward,
  inverse,
  from_real,  ///< forward, from n real numbers to n / 2 + 1 complex ones
  to_real,    ///< its inverse
};

/// A transform of length `n`, times `scale`.
struct Fft {
  Transform transform;
  int64_t n;
  double scale;
  size_t axis;
  /// Null, or for `from_real` the n numbers that multiply each line first.
  const double* window = nullptr;
};

/// The arrays are float32 or float64, with any strides. An imaginary part that the transform lacks is not `present`,
/// and that of the input need never be.
void fft(const Fft& call, const Array& out_real, const Array& out_imag, const Array& real, const Array& imag);

// What the loops are given.

/// Complex numbers are pairs of doubles.
struct FftTables {
  /// The length of the complex transform, which is n / 2 for a real one of even length.
  int64_t size;
  /// The length of the passes, which has no prime factor above 7. It is `size`, or else what Bluestein's method pads
  /// to.
  int64_t smooth;
  /// exp(-2 pi i k / smooth), and for such a real transform exp(-2 pi i k / n).
  const double* roots;
  const double* real_roots;
  /// For Bluestein's method: exp(-pi i k^2 / size), and the transform of its conjugate over `smooth`.
  const double* chirp;
  const double* filter;
};

inline constexpr int64_t most_fft_lanes = 8;

/// One line of an array for each lane.
struct FftLines {
  std::byte* starts[most_fft_lanes];
  int64_t step;
  bool is_float32;
  bool is_present;
};

struct FftLoop {
  /// `lines` are in the order of the arrays of `fft`. `work` holds 2 (smooth + 1) complex numbers for each lane.
  void (*run)(const Fft& call, const FftTables& tables, const FftLines* lines, void* work);
  int64_t lanes;
};
template <Isa>
FftLoop fft_loop(bool one_line);

}  // namespace subgrad::detail::kernels::cpu
