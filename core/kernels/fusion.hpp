#pragma once

// The calls `Fused` and `FusedProduct`. Each is launched again and again with arrays of the same layouts, by one thread
// at a time, so a back end keeps in it what it has worked out.

#include <subgrad/core/kernels/fused_calls.hpp>

#include <array>
#include <memory>
#include <vector>

namespace subgrad::detail::kernels {

/// One value for each element.
struct Instruction {
  enum class Kind : uint8_t { load, constant, cast, map };

  Kind kind;
  DType dtype;
  Elementwise op = {};
  /// The number of `arguments` that are earlier instructions. Those of a map have its dtype, which is a compute dtype.
  uint8_t arity = 0;
  /// For a load, the first is the input that it reads.
  std::array<int32_t, max_map_inputs> arguments = {};
  /// The bytes of a constant.
  uint64_t bits = 0;

  std::span<const int32_t> operands() const { return {arguments.data(), arity}; }
  bool operator==(const Instruction&) const = default;
};

/// outputs <- inputs. A program of element-wise functions, whose values are stored or folded. All arrays have one
/// shape, which is not empty, and repeat by strides of 0; but on a device an input may be a host scalar.
///
/// On a device, all maps have one dtype, and a fold is the only output and is contiguous.
struct Fusion {
  struct Output {
    /// It has the dtype of the array, or for a fold the dtype to compute in.
    int32_t value;
    /// Folds over the axes along which the array repeats, as `Reduce` does.
    std::optional<Fold> fold = {};
    double divisor = 1;
    /// The input that is the very same array, if there is one. No other overlaps it.
    int32_t overwrites = -1;
  };

  std::vector<Instruction> code;
  std::vector<Output> outputs;
  mutable std::shared_ptr<void> prepared = {};
};

/// A `Matmul` or a `Convolution` on the CPU, whose arrays come first. Those of the epilogue follow.
struct ProductFusion {
  std::optional<Convolution> convolution;
  /// Runs on each part of the result while that is in the cache. Its arrays are matrices: [rows, columns] of all the
  /// products, or [pixels, channels]. It has no fold, and overwrites nothing but the result.
  std::shared_ptr<const Fusion> epilogue = {};
  /// Whether the second factor stays the same until `packed` is cleared.
  bool keeps_weights = false;
  mutable std::shared_ptr<void> packed = {};
};

/// The function that joins two terms of a sum, a minimum or a maximum.
constexpr Elementwise elementwise_of(Fold fold) {
  return fold == Fold::sum ? Elementwise::add : fold == Fold::min ? Elementwise::minimum : Elementwise::maximum;
}

/// The most inputs and constants, and the most outputs, of a `Fusion` on a device.
inline constexpr size_t most_device_inputs = 20;
inline constexpr size_t most_device_outputs = 6;

}  // namespace subgrad::detail::kernels
