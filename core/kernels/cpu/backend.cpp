// The CPU's back end: each call goes to the plan that runs it.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/cpu/conv/conv.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/elementwise/update.hpp>
#include <subgrad/core/kernels/cpu/fusion/routine.hpp>
#include <subgrad/core/kernels/cpu/index/gather.hpp>
#include <subgrad/core/kernels/cpu/index/resample.hpp>
#include <subgrad/core/kernels/cpu/index/sort.hpp>
#include <subgrad/core/kernels/cpu/linalg/dot.hpp>
#include <subgrad/core/kernels/cpu/linalg/matmul.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>
#include <subgrad/core/kernels/cpu/nn/attention.hpp>
#include <subgrad/core/kernels/cpu/nn/cross_entropy.hpp>
#include <subgrad/core/kernels/cpu/nn/normalize.hpp>
#include <subgrad/core/kernels/cpu/nn/pool.hpp>
#include <subgrad/core/kernels/cpu/nn/softmax.hpp>
#include <subgrad/core/kernels/cpu/random/multinomial.hpp>
#include <subgrad/core/kernels/cpu/random/random.hpp>
#include <subgrad/core/kernels/cpu/reduce/band_index.hpp>
#include <subgrad/core/kernels/cpu/reduce/find.hpp>
#include <subgrad/core/kernels/cpu/reduce/prod.hpp>
#include <subgrad/core/kernels/cpu/reduce/recurrence.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>
#include <subgrad/core/kernels/cpu/reduce/scan.hpp>
#include <subgrad/core/kernels/launch.hpp>

#include <algorithm>
#include <atomic>

namespace subgrad::detail::kernels {
namespace cpu {
namespace {

using Arrays = std::span<const Array>;

const Array* if_present(const Array& array) { return array.present() ? &array : nullptr; }

/// It may deny that they do, if a difference wraps. It has no branch, so it takes vectors.
bool surely_lie_between(std::span<const int64_t> indices, uint64_t low, uint64_t high) {
  std::atomic<uint64_t> all = 0;
  parallel_for(std::ssize(indices), 1, [&](int64_t begin, int64_t end) {
    uint64_t signs = 0;
    for (const uint64_t index : indices.subspan(begin, end - begin)) signs |= (index - low) | (high - index);
    all |= signs;
  });
  return all >> 63U == 0;
}

template <class T>
void check_range(const CheckRange& check, const Array& dense) {
  const std::span elements(reinterpret_cast<const T*>(dense.data), static_cast<size_t>(dense.numel()));
  if constexpr (std::is_same_v<T, int64_t>) {
    const T low = check.low.as<T>();
    const T high = check.high.as<T>();
    if (dense.numel() > 256 && low <= high && surely_lie_between(elements, low, high)) return;
  }
  const auto inside = [low = check.low.as<T>(), high = check.high.as<T>()](T x) { return x >= low && x <= high; };
  if (const auto found = std::ranges::find_if_not(elements, inside); found != elements.end())
    check.fail(*found, check.details);
}

/// Every call needs a `run` of its own. Without this, a gradient's call would get that of the call it derives from.
template <class K>
void run(const K& kernel, Arrays out, Arrays in) = delete;

void run(const Copy& /*kernel*/, Arrays out, Arrays in) { copy(out[0], in[0]); }
void run(const Fill& kernel, Arrays out, Arrays /*in*/) { fill(out[0], kernel.value); }

void run(const Iota& kernel, Arrays out, Arrays /*in*/) {
  spend_work(out[0].numel());
  const auto write = [&](auto value_at) {
    visit_dtype(out[0].dtype, [&, count = out[0].numel()]<class T>(T) {
      T* const values = reinterpret_cast<T*>(out[0].data);
      for (int64_t i = 0; i < count; ++i) values[i] = convert<T>(value_at(i));
    });
  };
  if (is_floating(kernel.step.dtype())) {
    write([start = kernel.start.as<double>(), step = kernel.step.as<double>()](int64_t i) {
      return start + static_cast<double>(i) * step;
    });
  } else {
    write([start = kernel.start.as<int64_t>(), step = kernel.step.as<int64_t>()](uint64_t i) {
      return static_cast<int64_t>(start + i * step);
    });
  }
}

void run(const Map& kernel, Arrays out, Arrays in) {
  if (kernel.op == Elementwise::pow || kernel.op == Elementwise::pow_gradient) return map_power(kernel, out[0], in);
  map(map_kernel(kernel.op, kernel.compute), out[0], in);
}

void run(const Reduce& kernel, Arrays out, Arrays in) {
  if (kernel.fold == Fold::product) return multiply_along(out[0], in[0], kernel.axes.list()[0]);
  if (out[1].present()) return reduce_with_band_index(kernel.fold, out[0], out[1], in[0], kernel.axes);
  reduce({kernel.fold, kernel.compute, kernel.divisor}, out[0], in[0], kernel.axes);
}

void run(const Scan& kernel, Arrays out, Arrays in) { scan(kernel, out[0], in[0]); }
void run(const Recur& kernel, Arrays out, Arrays in) { recur(kernel.step, out[0], in, kernel.axis, kernel.reverse); }
void run(const Find& kernel, Arrays out, Arrays in) { find_extremes(out[0], in[0], in[1], kernel.axis); }

void run(const CheckRange& kernel, Arrays /*out*/, Arrays in) {
  spend_work(in[0].numel());
  const auto check = is_floating(in[0].dtype) ? check_range<double> : check_range<int64_t>;
  if (in[0].layout->is_contiguous()) return check(kernel, in[0]);
  const Temporary dense(in[0].shape(), in[0].dtype);
  copy(dense, in[0]);
  check(kernel, dense);
}

void run(const Gather& kernel, Arrays out, Arrays in) { gather(out[0], in[0], in[1], kernel.axis); }
void run(const Scatter& kernel, Arrays out, Arrays in) { scatter(kernel, out[0], in[0], in[1]); }
void run(const Sort& kernel, Arrays out, Arrays in) { order_rows(out[0], in[0], kernel.descending); }
void run(const Matmul& /*kernel*/, Arrays out, Arrays in) { matmul(out[0], in[0], in[1], if_present(in[2])); }
void run(const Random& kernel, Arrays out, Arrays /*in*/) { fill_random(kernel, out[0]); }

// The optional kernels, all of which the CPU has but a user's own.

void run(const MapSum& kernel, Arrays out, Arrays in) {
  map_sum(map_kernel(kernel.op, kernel.compute), out[0], in, common_shape(in), kernel.axes);
}

void run(const ExtremeGradient& kernel, Arrays out, Arrays in) { extreme_gradient(kernel, out[0], in); }
void run(const Place& kernel, Arrays out, Arrays in) { place_at(out[0], in[0], in[1], kernel.axis); }
void run(const EuclideanNorm& kernel, Arrays out, Arrays in) { euclidean_norm(kernel, out[0], in[0]); }
void run(const ExpExcess& kernel, Arrays out, Arrays in) { exp_excess(out[0], in, kernel.axes); }
void run(const Dot& /*kernel*/, Arrays out, Arrays in) { fill(out[0], dot(in[0], in[1])); }
void run(const NarrowMatmul& /*kernel*/, Arrays out, Arrays in) { run(Matmul{}, out, in); }
void run(const Search& kernel, Arrays out, Arrays in) { search_rows(out[0], in[0], in[1], kernel.right); }

void run(const Multinomial& kernel, Arrays out, Arrays in) {
  (kernel.replacement ? draw_with_replacement : draw_without_replacement)(out[0], in[0], in[1]);
}

void run(const Softmax& kernel, Arrays out, Arrays in) { softmax(kernel, out[0], in[0]); }
void run(const SoftmaxGradient& kernel, Arrays out, Arrays in) { softmax_backward(kernel, out[0], in[0], in[1]); }
void run(const CrossEntropy& kernel, Arrays out, Arrays in) {
  cross_entropy(out[0], {in[0], in[1], out[1], kernel.smoothing});
}

void run(const CrossEntropyGradient& kernel, Arrays out, Arrays in) {
  cross_entropy_backward(out[0], {in[0], in[1], in[2], kernel.smoothing}, in[3]);
}

void run(const Normalize& kernel, Arrays out, Arrays in) {
  normalize({kernel, in[0].dtype, in[0].data, in[1].data, out[1].data}, out[0].data, in[2].data);
}

void run(const NormalizeGradient& kernel, Arrays out, Arrays in) {
  normalize_backward({kernel, in[0].dtype, in[0].data, in[1].data, in[2].data}, out[0].data, out[1], out[2],
                     in[3].data);
}

void run(const Attention& kernel, Arrays out, Arrays in) {
  attend({in[0], in[1], in[2], in[3], kernel.diagonal, kernel.scale, kernel.is_as_softmax}, out[0]);
}

void run(const AttentionGradient& kernel, Arrays out, Arrays in) {
  attend_backward({in[0], in[1], in[2], in[3], kernel.diagonal, kernel.scale}, out[0], out[1], out[2], in[4]);
}

void run(const Convolution& kernel, Arrays out, Arrays in) {
  convolve(kernel, out[0], in[0], in[1], if_present(in[2]));
}
void run(const ConvolutionInputGradient& kernel, Arrays out, Arrays in) {
  convolve_transposed(kernel, out[0], in[0], in[1]);
}
void run(const ConvolutionWeightGradient& kernel, Arrays out, Arrays in) { correlate(kernel, out[0], in[0], in[1]); }
void run(const MaxPool& kernel, Arrays out, Arrays in) { pool_max(kernel.window, out[0], in[0]); }

void run(const WeightedPool& kernel, Arrays out, Arrays in) {
  (kernel.adjoint ? pool_spread : pool_collect)(kernel.window, {kernel.weights, in[1].data, in[2].data}, out[0], in[0]);
}

void run(const Resample& kernel, Arrays out, Arrays in) { resample(kernel, out[0], in); }

void run(const Update& kernel, Arrays out, Arrays in) {
  for (size_t i = 0; i < out.size() / outputs_of_update; ++i) {
    const Arrays own = out.subspan(i * outputs_of_update);
    update(kernel, own[0], in[i], own.subspan<1, max_statistics>());
  }
}

void run(const UserKernel& /*kernel*/, Arrays /*out*/, Arrays /*in*/) {
  fail<DeviceError>("its tensors are on the CPU, which compiles no source; move them with sg::to, or use ops there");
}

void run(const Fused& kernel, Arrays out, Arrays in) { routine_of(*kernel.fusion, out, in).run(out, in); }

void run(const FusedProduct& kernel, Arrays out, Arrays in) {
  const ProductFusion& fusion = *kernel.fusion;
  const Routine* const routine =
      fusion.epilogue ? &routine_of(*fusion.epilogue, out.subspan(1), in.subspan(3)) : nullptr;
  const auto finish = [&](Interval rows, Interval cols) {
    routine->run_part(out.subspan(1), in.subspan(3), rows, cols);
  };
  const Finish after(finish);
  const ProductExtras extras{routine != nullptr ? &after : nullptr, fusion.keeps_weights ? &fusion.packed : nullptr};
  if (fusion.convolution) return convolve(*fusion.convolution, out[0], in[0], in[1], if_present(in[2]), extras);
  matmul(out[0], in[0], in[1], if_present(in[2]), extras);
}

class CpuBackend final : public Backend {
 public:
  bool supports(const Call& /*call*/) const override { return true; }
  int64_t workspace_size(const Reduce& kernel, const Array& x) const override {
    return band_index_size(x, kernel.axes);
  }
  void run(const Call& call) override {
    std::visit([&](const auto& kernel) { cpu::run(kernel, call.outputs, call.inputs); }, call.kernel);
  }
};

constinit CpuBackend backend;

}  // namespace
}  // namespace cpu

constinit Backend& cpu_backend = cpu::backend;

}  // namespace subgrad::detail::kernels
