#include <subgrad/autograd/engine/sweep.hpp>
#include <subgrad/subgrad.hpp>

#include <cmath>
#include <sstream>

#include "library_side.hpp"

namespace sg = subgrad;

namespace bench {
namespace {

using sg::Tensor;

Tensor to_tensor(const Array& array, const std::string& dtype) {
  if (!sg::dtype_named(dtype)) throw std::invalid_argument("'" + dtype + "' is not a dtype");
  return sg::cast(sg::tensor(array.values, array.shape), *sg::dtype_named(dtype));
}
Array to_array(const Tensor& x) { return {x.shape().to_vector(), x.to_vector<float>()}; }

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
    default: return chain(x, workload.length);
  }
  // clang-format on
}

struct Subgrad {
  using Tensor = sg::Tensor;
  using Optimizer = std::unique_ptr<sg::Optimizer>;
  using NoGrad = sg::NoGrad;
  using Cache = sg::KeyValueCache;
  struct Autocast : sg::Autocast {
    explicit Autocast(const std::string& dtype) : sg::Autocast(*sg::dtype_named(dtype)) {}
  };
  using In = const Tensor&;

  static constexpr auto to_tensor = bench::to_tensor;
  static constexpr auto to_array = bench::to_array;
  static constexpr auto compute = bench::compute;
  static Tensor variable(In x) { return sg::variable(x); }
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
  static Tensor layer_norm(In x, In weight) { return sg::layer_norm(x, weight); }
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
  static sg::Rotary rotary(int64_t first, int64_t length, int64_t width, In /*like*/) {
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

Inputs published_inputs(const Workload& workload) {
  const Sizes& sizes = workload.shapes[0];
  if (workload.has_images())
    return {{}, {}, to_array(sg::randn({sizes[0], 3, sizes[1], sizes[1]})), to_array(sg::randint(0, 1000, {sizes[0]}))};
  return {{},
          {},
          to_array(sg::randint(0, llama_vocabulary, sizes)),
          to_array(sg::randint(0, llama_vocabulary, {product_of(sizes)}))};
}

Inputs model_inputs(Op model) {
  const ModelShapes shapes = model_shapes(model);
  Inputs inputs;
  for (const Sizes& shape : shapes.parameters) {
    const int64_t fan_in = shape.size() == 1 ? shape[0] : sg::numel(shape) / shape[0];
    inputs.operands.push_back(to_array(sg::randn(shape) / std::sqrt(fan_in)));
  }
  inputs.examples =
      to_array(model == Op::transformer ? sg::randint(0, shapes.classes, shapes.examples) : sg::rand(shapes.examples));
  inputs.labels = to_array(sg::randint(0, shapes.classes, shapes.labels));
  return inputs;
}

}  // namespace

// The operands of an op are not negative, so no sum cancels, and the sides can be held to a tight tolerance.
Inputs random_inputs(const Workload& workload) {
  sg::manual_seed(0);
  if (workload.is_published()) return published_inputs(workload);
  if (workload.is_model()) return model_inputs(workload.op);
  Inputs inputs;
  std::vector<Tensor> operands;
  for (const Sizes& shape : workload.shapes) {
    // The factors of a chain are 1, since any other would end in subnormal numbers or infinities.
    const bool factor = workload.op == Op::chain && operands.size() == 1;
    operands.push_back(factor                   ? sg::ones(shape)
                       : workload.is_floating() ? sg::rand(shape)
                                                : sg::randint(0, 100, shape));
    inputs.operands.push_back(to_array(operands.back()));
  }
  if (workload.has_backward()) inputs.upstream = to_array(sg::rand(compute(workload, operands).shape()));
  return inputs;
}

std::unique_ptr<Side> subgrad_side(const Workload& workload, const Inputs& inputs) {
  sg::release_cached_memory();
  return library_side<Subgrad>(workload, inputs);
}

std::string subgrad_profile(const Workload& workload) {
  const std::unique_ptr<Side> side = subgrad_side(workload, random_inputs(workload));
  std::ostringstream tables;
  for (const Pass pass : {Pass::forward, Pass::both}) {
    if (!(pass == Pass::forward ? workload.has_forward() : workload.has_backward())) continue;
    side->seconds(pass, 2);
    const sg::Profiler profiler;
    const double seconds = side->seconds(pass, 1);
    tables << workload.name << ", " << name_of(pass) << ": " << 1e3 * seconds << " ms\n" << profiler << '\n';
  }
  return tables.str();
}

std::string start_subgrad() {
  sg::set_num_threads(threads);
  return std::string(sg::version()) + ", " + sg::name_of(sg::active_isa());
}

}  // namespace bench
