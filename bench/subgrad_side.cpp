#include <subgrad/autograd/engine/sweep.hpp>
#include <subgrad/subgrad.hpp>

#include <sstream>

#include "device.hpp"
#include "library_side.hpp"
#include "light_ops.hpp"

namespace sg = subgrad;

namespace bench {
namespace {

using sg::Tensor;

sg::DType dtype_of(const std::string& name) {
  const std::optional<sg::DType> dtype = sg::dtype_named(name);
  if (!dtype) throw std::invalid_argument("'" + name + "' is not a dtype");
  return *dtype;
}

Tensor draw(const Draw& drawn, const std::string& dtype) {
  return sg::cast(on_device() ? draw_on_device(drawn) : sg::tensor(drawn.array().values, drawn.shape), dtype_of(dtype));
}
Array to_array(const Tensor& x) {
  return on_device() ? sample_of(x) : Array{x.shape().to_vector(), x.to_vector<float>()};
}

Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t stride) {
  return sg::conv2d(
      x, weight, bias,
      {.stride = stride, .padding = {weight.size(2) / 2, weight.size(3) / 2}, .groups = x.size(1) / weight.size(1)});
}

Tensor compute(const Workload& workload, const std::vector<Tensor>& x) {
  const auto factor = [&](size_t i) { return workload.transposed[i] ? sg::transpose(x[i]) : x[i]; };
  // clang-format off
  switch (workload.op) {
    case Op::max: return sg::reduce_max(x[0], workload.axes);
    case Op::min: return sg::reduce_min(x[0], workload.axes);
    case Op::sum: return sg::sum(x[0], workload.axes);
    case Op::mean: return sg::mean(x[0], workload.axes);
    case Op::cumsum: return sg::cumsum(x[0], workload.axes[0]);
    case Op::reverse_cumsum: return sg::cumsum(x[0], workload.axes[0], {.reverse = true});
    case Op::minimum: return sg::minimum(x[0], x[1]);
    case Op::maximum: return sg::maximum(x[0], x[1]);
    case Op::matmul: return sg::matmul(factor(0), factor(1));
    case Op::conv: return conv(x[0], x[1], {}, workload.stride);
    case Op::attention: return sg::attention(x[0], x[1], x[2], {.causal = true});
    case Op::gelu: return sg::gelu(x[0]);
    default: return workload.is_light() ? light_ops(workload, x) : chain(x, workload.length);
  }
  // clang-format on
}

Tensor marginal_likelihood(const Tensor& settings, const Tensor& x) {
  const Tensor kernel = sg::exp(2 * settings[1] - 0.5 * sg::square(sg::cdist(x, x) / sg::exp(settings[0])));
  const Tensor factor = sg::cholesky(kernel + sg::exp(2 * settings[2]) * sg::eye(x.size(0), x.dtype()));
  return sg::mean(0.5 * sg::square(sg::solve_triangular(factor, sg::sin(sg::sum(x, 1)))) +
                  sg::log(sg::diagonal(factor)));
}

/// Computes the gradients of all weights, and returns those of the first.
Tensor per_example_gradients(std::vector<Tensor> weights, const Tensor& xs, const Tensor& labels, bool loops) {
  for (Tensor& weight : weights) weight = sg::variable(weight);
  const auto gradients = [&](Tensor x, const Tensor& label) {
    for (size_t i = 0; i < weights.size(); i += 2) x = sg::linear(i > 0 ? sg::relu(x) : x, weights[i], weights[i + 1]);
    return sg::grad(sg::cross_entropy(x, label), weights);
  };
  if (!loops) return sg::vmap(gradients)(xs, labels).front();
  return stacked_gradients(xs, labels, gradients, [](const std::vector<Tensor>& each) { return sg::stack(each); });
}

Tensor compute_special(const Workload& workload, const std::vector<Tensor>& x, const Tensor& examples,
                       const Tensor& labels) {
  const int64_t number = workload.length;
  const auto factor = static_cast<double>(number);
  // clang-format off
  switch (workload.op) {
    case Op::segment_sum: return sg::segment_sum(x[0], labels, number);
    case Op::segment_max: return sg::segment_max(x[0], labels, number);
    case Op::stft: return sg::stft(x[0], number, {.window = examples}).real;
    case Op::nearest: return sg::interpolate(x[0], {.scale_factor = factor});
    case Op::bilinear: return sg::interpolate(x[0], {.scale_factor = factor, .mode = sg::Interpolation::linear});
    case Op::conv_transpose: return sg::conv_transpose2d(x[0], x[1], {.stride = workload.stride, .padding = (x[1].size(2) - 1) / 2});
    case Op::einsum: return sg::einsum(workload.equation, x);
    case Op::gaussian_process: return marginal_likelihood(x[0], examples);
    default: return per_example_gradients(x, examples, labels, workload.op == Op::per_example_loop);
  }
  // clang-format on
}

struct Subgrad {
  using Tensor = sg::Tensor;
  using Optimizer = std::unique_ptr<sg::Optimizer>;
  using NoGrad = sg::NoGrad;
  using Cache = sg::KeyValueCache;
  struct Autocast : sg::Autocast {
    explicit Autocast(const std::string& dtype) : sg::Autocast(dtype_of(dtype)) {}
  };
  using In = const Tensor&;

  static constexpr auto draw = bench::draw;
  static constexpr auto to_array = bench::to_array;
  static constexpr auto compute = bench::compute;
  static constexpr auto compute_special = bench::compute_special;
  static Sizes shape_of(In x) { return x.shape().to_vector(); }
  static Tensor variable(In x) { return sg::variable(x); }
  static Work<Tensor> planned(const Workload& workload, Work<Tensor> work) {
    return workload.compiled ? sg::compile(std::move(work)) : work;
  }
  static Tensor detach(In x) { return sg::detach(x); }
  static Tensor contiguous(In x) { return sg::contiguous(x); }
  static auto grad(In y, const std::vector<Tensor>& x, In upstream) {
    return sg::grad(y, x, {.grad_output = upstream});
  }
  static auto grad_in_any_layout(In y, const std::vector<Tensor>& x, In upstream) {
    const sg::detail::Seed seed{y, upstream};
    return sg::detail::sweep_to({&seed, 1}, x, {});
  }
  static Optimizer adam(const std::vector<Tensor>& parameters, double rate) {
    return std::make_unique<sg::Optimizer>(sg::Adam(parameters, {.learning_rate = rate}));
  }
  static Optimizer adamw(const std::vector<Tensor>& parameters, double rate) {
    return std::make_unique<sg::Optimizer>(sg::AdamW(parameters, {.learning_rate = rate}));
  }
  static Optimizer momentum(const std::vector<Tensor>& parameters, double rate) {
    return std::make_unique<sg::Optimizer>(sg::SGD(parameters, {.learning_rate = rate, .momentum = 0.9}));
  }
  static void clear_grad(sg::Optimizer& optimizer) { optimizer.clear_grad(); }

  static Tensor cross_entropy(In logits, In labels) { return sg::cross_entropy(logits, labels); }
  static Tensor linear(In x, In weight, In bias) { return sg::linear(x, weight, bias); }
  static constexpr auto conv = bench::conv;
  static Tensor max_pool(In x, int64_t kernel) {
    return sg::max_pool2d(x, kernel, {.stride = 2, .padding = (kernel - 1) / 2});
  }
  static Tensor relu(In x) { return sg::relu(x); }
  static Tensor gelu(In x) { return sg::gelu(x); }
  static Tensor tanh_gelu(In x) { return sg::gelu(x, {.approximate = true}); }
  static Tensor layer_norm(In x, In weight, In bias) { return sg::layer_norm(x, weight, bias); }
  static Tensor embedding(In table, In tokens) { return sg::take(table, tokens, 0); }
  static Tensor causal_attention(In q, In k, In v) { return sg::attention(q, k, v, {.causal = true}); }
  static Tensor reshape(In x, const Sizes& shape) { return sg::reshape(x, shape); }
  static Tensor swap_heads(In x) { return sg::transpose(x, 1, 2); }
  static std::vector<Tensor> thirds(In x) { return sg::split(x, sg::Ints::filled(3, x.size(2) / 3), 2); }

  static Tensor to_float(In x) { return sg::cast(x, sg::DType::float32); }
  static Tensor channels_last(In x) { return sg::channels_last(x); }
  static Tensor channels_last_filters(In x) { return x; }
  static Tensor relu6(In x) { return sg::clamp(x, 0, 6); }
  static Tensor sum_into(In x, In y) { return x + y; }
  static Tensor plane_means(In x) { return sg::mean(x, {2, 3}); }
  static Tensor batch_norm(In x, In weight, In bias, In mean, In var, bool training) {
    if (!training) return sg::batch_norm(x, mean, var, weight, bias);
    sg::BatchNorm layer(x.size(1));
    layer.weight = weight;
    layer.bias = bias;
    layer.running_mean = mean;
    layer.running_var = var;
    return layer(x);
  }

  static Tensor silu(In x) { return sg::silu(x); }
  static Tensor rms_norm(In x, In weight) { return sg::rms_norm(x, weight); }
  static Tensor last_position(In x) { return sg::slice(x, 1, -1); }
  static Tensor lora(In y, In x, In down, In up) {
    return sg::cast(y + sg::linear(sg::linear(x, down) * 0.25, up), y.dtype());
  }
  static sg::Rotary rotary(int64_t first, int64_t length, int64_t width, In like) {
    const sg::DefaultDevice beside(like.device());
    return {sg::arange(first, first + length), width};
  }
  static Tensor grouped_attention(In q, In k, In v) {
    return sg::attention(q, k, v, {.causal_from_end = true, .grouped = true});
  }
  static void append(Cache& cache, int64_t first, Tensor& k, Tensor& v) {
    cache.truncate(first);
    const sg::KeysAndValues all = cache.append(k, v);
    k = all.keys;
    v = all.values;
  }
};

}  // namespace

std::unique_ptr<Side> subgrad_side(const Workload& workload, const Inputs& inputs) {
  sg::release_cached_memory();
  if (workload.op != Op::onnx) return library_side<Subgrad>(workload, inputs);
#ifdef BENCH_HAS_ONNX
  return onnx_side(workload, inputs);
#else
  throw std::invalid_argument("subgrad was built without its component for ONNX");
#endif
}

std::string subgrad_profile(const Workload& workload) {
  const std::unique_ptr<Side> side = subgrad_side(workload, random_inputs(workload));
  std::ostringstream tables;
  for (const Pass pass : passes_of(workload)) {
    const double first = side->seconds(pass, 1);
    side->seconds(pass, 1);
    const double seconds = side->seconds(pass, 1);
    const sg::Profiler profiler;
    const double profiled = side->seconds(pass, 1);
    tables << workload.name << ", " << name_of(pass) << ": " << 1e3 * seconds << " ms, " << 1e3 * profiled
           << " ms under the profiler, and " << 1e3 * first << " ms the first time\n"
           << profiler << '\n';
  }
  return tables.str();
}

std::string compiled_profile(const Workload& workload) {
  Workload compiled = workload;
  compiled.compiled = true;
  return subgrad_profile(compiled);
}

std::string start_subgrad() {
  sg::set_num_threads(threads);
  return std::string(sg::version()) + ", " +
         (on_device() ? sg::Device(device).description() : sg::name_of(sg::active_isa()));
}

}  // namespace bench
