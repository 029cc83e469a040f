#pragma once

// The one seam between ops and kernels. A call is a value, and `launch` hands it to the back end of its arrays.

#include <subgrad/core/base/device.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>

#include <variant>

namespace subgrad::detail::kernels {

using Kernel =
    std::variant<Copy, Fill, Iota, Map, Reduce, Scan, Recur, Find, CheckRange, Gather, Scatter, Sort, Matmul, Random,
                 // The optional ones.
                 MapSum, ExtremeGradient, Place, EuclideanNorm, ExpExcess, Dot, NarrowMatmul, Search, Multinomial,
                 Softmax, SoftmaxGradient, CrossEntropy, CrossEntropyGradient, Normalize, NormalizeGradient, Attention,
                 AttentionGradient, Convolution, ConvolutionInputGradient, ConvolutionWeightGradient, MaxPool,
                 WeightedPool, Resample, Update, UserKernel, Fused, FusedProduct>;

/// It has every array that its kernel lists; an optional one that is left out is not `present`.
struct Call {
  Kernel kernel;
  std::span<const Array> outputs;
  std::span<const Array> inputs;
};

/// Runs the call on the CPU, or queues it on a device. All its arrays lie in one place, except that an input of rank 0
/// may be on the host, and then travels by value.
void launch(const Call& call);

/// Whether the back end of the current device has an optional kernel.
bool supports(const Kernel& kernel);

/// While it is set, this thread is offered no optional kernel. So tests can hold each against its composed form.
inline thread_local constinit bool composes_everything = false;

/// How many elements of the dtype of `x` the back end wants kept from a min or max for its gradient; 0 for none.
int64_t workspace_size(const Reduce& reduce, const Array& x);

/// The shape that the inputs of a call broadcast to.
Shape common_shape(std::span<const Array> inputs);

/// Throws the error for tensors that meet, though they are on these two devices.
[[noreturn]] void fail_two_devices(Device first, Device second);

}  // namespace subgrad::detail::kernels
