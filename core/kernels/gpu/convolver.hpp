#pragma once

// What the back end asks of a vendor's library of convolutions.

#include <subgrad/core/kernels/fused_calls.hpp>

#include <array>
#include <optional>

namespace subgrad::detail::kernels::gpu {

/// The arrays of a convolution. It and its two adjoints each compute one of them from the other two.
enum Operand : uint8_t { x_operand, weight_operand, y_operand };

/// Each array that a `Convolver` is given starts at a multiple of this many bytes.
inline constexpr int64_t convolver_alignment = 16;

/// All its arrays have one dtype. Under `channels_last` the weight is channels-last too.
struct ConvolutionProblem {
  Convolution conv;
  Operand result;
  DType dtype;
  /// Whether the result is added to what its array holds.
  bool accumulates;

  /// It has four axes, and the groups are folded into the second of x and y and the first of the weight.
  Layout layout_of(Operand operand) const;
  /// Outside tensor cores, a method with a fixed order may add the terms of a weight's gradient one after another.
  /// Whether there are too many of them for float32.
  bool may_drift() const {
    return result == weight_operand && dtype == DType::float32 && conv.images * conv.window.positions() > 4096;
  }
};

/// It works on the queue of its driver. Its method depends on the problem alone, and gives the same bits at each run.
class Convolver {
 public:
  virtual ~Convolver() = default;

  /// False if the library is not installed or refuses the device, and then the rest must not be called.
  virtual bool is_usable() = 0;
  /// The bytes of scratch memory that the problem needs; nothing if the library has no method for it.
  virtual std::optional<int64_t> workspace_bytes(const ConvolutionProblem& problem) = 0;
  /// The arrays are in the order of `Operand`.
  virtual void run(const ConvolutionProblem& problem, const std::array<Array, 3>& arrays, const Array& workspace) = 0;
};

}  // namespace subgrad::detail::kernels::gpu
