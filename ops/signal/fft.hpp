#pragma once

// Discrete Fourier transforms of floating tensors, in n log n steps at any length. They run on the host in float64, and
// give their results in the dtype and on the device of their inputs.

#include <subgrad/core/base/axes.hpp>
#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad {

/// Complex numbers as two tensors of one shape: `auto [real, imag] = rfft(x);`
struct ComplexPair {
  Tensor real;
  Tensor imag;
};

/// Which direction divides by the length n.
enum class FftNorm : uint8_t {
  backward,  ///< the inverse
  ortho,     ///< both, by the root of n
  forward,   ///< the forward one
};

constexpr const char* name_of(FftNorm norm) {
  constexpr const char* names[] = {"backward", "ortho", "forward"};
  return names[static_cast<int>(norm)];
}

struct FftOptions {
  /// The length of the signal along each of the axes, to which the input is cut or padded with zeros. Empty for the
  /// input's own.
  Ints lengths = {};
  FftNorm norm = FftNorm::backward;
};

/// The transform along each of `axes`, and its inverse. An undefined `imag` stands for zeros.
ComplexPair fft(const Tensor& real, const Tensor& imag, const Axes& axes = -1, const FftOptions& options = {});
ComplexPair ifft(const Tensor& real, const Tensor& imag, const Axes& axes = -1, const FftOptions& options = {});

/// The transform of a real signal. Along the last of `axes` it keeps the n / 2 + 1 frequencies that are not negative.
ComplexPair rfft(const Tensor& x, const Axes& axes = -1, const FftOptions& options = {});
/// Its inverse. From m frequencies it makes 2 (m - 1) samples, so an odd length must be given in `lengths`.
Tensor irfft(const Tensor& real, const Tensor& imag, const Axes& axes = -1, const FftOptions& options = {});

struct StftOptions {
  /// From the start of one frame to that of the next; by default a quarter of a frame, and at least 1.
  std::optional<int64_t> hop = std::nullopt;
  /// Multiplies each frame. A shorter one is padded with zeros on both sides.
  Tensor window = {};
  /// Reflects half a frame at each end of the signal, so that frame t has its middle at sample t * hop.
  bool center = true;
  /// Divides by the root of `n_fft`.
  bool normalized = false;
};

/// The `rfft` of each frame of `n_fft` samples along the last axis, as [..., n_fft / 2 + 1, frames].
ComplexPair stft(const Tensor& x, int64_t n_fft, const StftOptions& options = {});

}  // namespace subgrad
