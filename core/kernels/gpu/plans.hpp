#pragma once

// How each call becomes launches. The back end supports the optional kernels that have a plan here, unless a `takes`
// beside the plan declines. The first array of the call is not empty. A size at which a plan cuts its work in another
// way belongs in check/selftest/trials.cpp too.

#include <subgrad/core/kernels/gpu/program.hpp>

namespace subgrad::detail::kernels::gpu {

/// Without this, a gradient's call that has no plan would get that of the call it derives from.
template <class K>
void plan(GpuBackend& gpu, const K& kernel, const Call& call) = delete;

// maps.cpp
void plan(GpuBackend& gpu, const Copy& copy, const Call& call);
void plan(GpuBackend& gpu, const Fill& fill, const Call& call);
void plan(GpuBackend& gpu, const Iota& iota, const Call& call);
void plan(GpuBackend& gpu, const Map& map, const Call& call);
void plan(GpuBackend& gpu, const Random& random, const Call& call);

// reductions.cpp
void plan(GpuBackend& gpu, const Reduce& reduce, const Call& call);
void plan(GpuBackend& gpu, const MapSum& sum, const Call& call);
void plan(GpuBackend& gpu, const Dot& dot, const Call& call);
void plan(GpuBackend& gpu, const ExtremeGradient& gradient, const Call& call);
void plan(GpuBackend& gpu, const Find& find, const Call& call);
void plan(GpuBackend& gpu, const CheckRange& check, const Call& call);

// scans.cpp
void plan(GpuBackend& gpu, const Scan& scan, const Call& call);
void plan(GpuBackend& gpu, const Recur& recur, const Call& call);

// indexing.cpp
void plan(GpuBackend& gpu, const Gather& gather, const Call& call);
void plan(GpuBackend& gpu, const Scatter& scatter, const Call& call);
void plan(GpuBackend& gpu, const Sort& sort, const Call& call);

// matmul.cpp
void plan(GpuBackend& gpu, const Matmul& matmul, const Call& call);
void plan(GpuBackend& gpu, const NarrowMatmul& matmul, const Call& call);

// conv.cpp, for the two adjoints too. Whether the library takes a call depends on its arrays, if it has them yet.
bool takes(const GpuBackend& gpu, const Convolution& conv, const Call& call);
void plan(GpuBackend& gpu, const Convolution& conv, const Call& call);
inline void plan(GpuBackend& gpu, const ConvolutionInputGradient& conv, const Call& call) {
  plan(gpu, static_cast<const Convolution&>(conv), call);
}
inline void plan(GpuBackend& gpu, const ConvolutionWeightGradient& conv, const Call& call) {
  plan(gpu, static_cast<const Convolution&>(conv), call);
}

// pool.cpp
void plan(GpuBackend& gpu, const MaxPool& pool, const Call& call);
void plan(GpuBackend& gpu, const WeightedPool& pool, const Call& call);

// attention.cpp. The op asks with q, k and v. The outputs are of their half type, and the forward pass has a second
// one: two float32 statistics for each query. The gradient takes both of those as its last inputs.
bool takes(const GpuBackend& gpu, const Attention& attention, const Call& call);
void plan(GpuBackend& gpu, const Attention& attention, const Call& call);
void plan(GpuBackend& gpu, const AttentionGradient& attention, const Call& call);

// rows.cpp. Each array but the statistics, the normalizers and the losses may have any floating dtype.
//  - `SoftmaxGradient` takes a first input of a half type to be x, and not y.
//  - `Normalize` may lack the weight and the bias. Given statistics come as two more inputs, the mean and the variance.
//    With three more outputs, the buffers of a `BatchNorm`, it updates those by the share that is its fourth input.
void plan(GpuBackend& gpu, const Softmax& kernel, const Call& call);
void plan(GpuBackend& gpu, const SoftmaxGradient& kernel, const Call& call);
void plan(GpuBackend& gpu, const CrossEntropy& kernel, const Call& call);
void plan(GpuBackend& gpu, const CrossEntropyGradient& kernel, const Call& call);
void plan(GpuBackend& gpu, const Normalize& norm, const Call& call);
void plan(GpuBackend& gpu, const NormalizeGradient& norm, const Call& call);

// update.cpp
void plan(GpuBackend& gpu, const Update& update, const Call& call);

// fusion.cpp
void plan(GpuBackend& gpu, const Fused& fused, const Call& call);

// user_kernel.cpp
void plan(GpuBackend& gpu, const UserKernel& kernel, const Call& call);

inline void copy(GpuBackend& gpu, const Array& to, const Array& from) {
  plan(gpu, Copy{}, {Copy{}, {&to, 1}, {&from, 1}});
}

/// The function in kernel source, with its inputs as x, y, z and w.
const char* expression_of(Elementwise op);

/// Writes such an expression of the inputs, which broadcast, to `out`. It may also use the element's flat index, i.
void map(GpuBackend& gpu, std::string_view expression, DType compute, const Array& out, std::span<const Array> inputs);

/// An input that an expression knows by `name`, as a `dtype`.
struct MapInput {
  std::string_view name;
  DType dtype;
  Array array;
  /// Whether the expression uses it only where `is_rare` holds of the others. Elsewhere it is mostly not read.
  bool is_rare = false;
};

using NamedInputs = SmallVector<MapInput, max_map_inputs>;

/// The arrays as x, y, z and w, each of them a `dtype`.
NamedInputs named(std::span<const Array> arrays, DType dtype);

void map(GpuBackend& gpu, std::string_view expression, DType compute, const Array& out,
         std::span<const MapInput> inputs, std::string_view is_rare);

/// Runs `statements` for each element. They read the inputs, and declare a variable for each output.
void map_statements(GpuBackend& gpu, std::string_view statements, DType compute, std::span<const MapInput> outputs,
                    std::span<const MapInput> inputs, std::string_view is_rare = {});

/// Folds the `term` that `statements` declare over `axes` of the inputs' shape, into the contiguous `out`.
void fold_statements(GpuBackend& gpu, const Reduce& reduce, std::string_view statements, const Array& out,
                     NamedInputs inputs);

}  // namespace subgrad::detail::kernels::gpu
