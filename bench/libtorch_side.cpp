#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>
#include <torch/version.h>

#include <map>

#include "library_side.hpp"

namespace bench {
namespace {

using at::Tensor;

Tensor draw(const Draw& drawn, const std::string& dtype) {
  const std::map<std::string, at::ScalarType> dtypes{
      {"uint8", at::kByte}, {"int8", at::kChar},     {"int16", at::kShort},    {"int32", at::kInt},
      {"int64", at::kLong}, {"float32", at::kFloat}, {"float64", at::kDouble}, {"bfloat16", at::kBFloat16}};
  if (!dtypes.contains(dtype)) throw std::invalid_argument("the benchmark does not take the dtype '" + dtype + "'");
  Array array = drawn.array();
  return at::from_blob(array.values.data(), array.shape, at::kFloat).to(dtypes.at(dtype), false, true);
}

Array to_array(const Tensor& x) {
  const Tensor dense = x.detach().to(at::kFloat).contiguous();
  const float* values = dense.const_data_ptr<float>();
  return {x.sizes().vec(), {values, values + x.numel()}};
}

Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t stride) {
  return at::conv2d(x, weight, bias, stride, {weight.size(2) / 2, weight.size(3) / 2}, 1, x.size(1) / weight.size(1));
}

Tensor compute(const Workload& workload, const std::vector<Tensor>& x) {
  const at::IntArrayRef axes = workload.axes;
  // The dtypes of subgrad's results; libtorch's own would be wider for integers, and so slower.
  const at::ScalarType total = at::promote_types(x[0].scalar_type(), at::kInt);
  const at::ScalarType real = at::promote_types(x[0].scalar_type(), at::kFloat);
  const auto factor = [&](size_t i) { return workload.transposed[i] ? x[i].transpose(-2, -1) : x[i]; };
  // clang-format off
  switch (workload.op) {
    case Op::max: return x[0].amax(axes);
    case Op::min: return x[0].amin(axes);
    case Op::sum: return x[0].sum(axes, false, total);
    case Op::mean: return x[0].mean(axes, false, real);
    case Op::cumsum: return x[0].cumsum(axes[0], total);
    case Op::reverse_cumsum: return x[0].flip(axes).cumsum(axes[0], total).flip(axes);  // it has no reverse mode
    case Op::minimum: return x[0].minimum(x[1]);
    case Op::maximum: return x[0].maximum(x[1]);
    case Op::matmul: return factor(0).matmul(factor(1));
    case Op::conv: return conv(x[0], x[1], {}, workload.stride);
    case Op::attention: return at::scaled_dot_product_attention(x[0], x[1], x[2], {}, 0, true);
    case Op::gelu: return at::gelu(x[0]);
    default: return chain(x, workload.length);
  }
  // clang-format on
}

Tensor marginal_likelihood(const Tensor& settings, const Tensor& x) {
  const Tensor kernel = at::exp(2 * settings[1] - 0.5 * at::square(at::cdist(x, x) / settings[0].exp()));
  const Tensor factor = at::linalg_cholesky(kernel + at::exp(2 * settings[2]) * at::eye(x.size(0), x.options()));
  const Tensor whitened = at::linalg_solve_triangular(factor, x.sum(1, true).sin(), false);
  return at::mean(0.5 * whitened.squeeze(1).square() + factor.diagonal().log());
}

/// libtorch has no vmap.
Tensor per_example_gradients(std::vector<Tensor> weights, const Tensor& xs, const Tensor& labels) {
  for (Tensor& weight : weights) weight = weight.detach().requires_grad_();
  const auto gradients = [&](Tensor x, const Tensor& label) {
    for (size_t i = 0; i < weights.size(); i += 2) x = at::linear(i > 0 ? x.relu() : x, weights[i], weights[i + 1]);
    return torch::autograd::grad({at::cross_entropy_loss(x, label)}, weights);
  };
  return stacked_gradients(xs, labels, gradients, [](const std::vector<Tensor>& each) { return at::stack(each); });
}

/// As PyTorch Geometric spells them.
Tensor segments(const Tensor& x, const Tensor& ids, int64_t count, bool takes_maxima) {
  Sizes shape = x.sizes().vec();
  shape[0] = count;
  Sizes column(shape.size(), 1);
  column[0] = -1;
  const Tensor index = ids.view(column).expand_as(x);
  return takes_maxima ? x.new_full(shape, -INFINITY).scatter_reduce_(0, index, x, "amax")
                      : x.new_zeros(shape).scatter_add_(0, index, x);
}

Tensor compute_special(const Workload& workload, const std::vector<Tensor>& x, const Tensor& examples,
                       const Tensor& labels) {
  const int64_t number = workload.length;
  const std::vector factors(2, static_cast<double>(number));
  // clang-format off
  switch (workload.op) {
    case Op::segment_sum:
    case Op::segment_max: return segments(x[0], labels, number, workload.op == Op::segment_max);
    case Op::stft: return at::real(at::stft(x[0], number, {}, {}, examples, true, "reflect", false, true, true));
    case Op::nearest: return at::upsample_nearest2d(x[0], std::nullopt, factors);
    case Op::bilinear: return at::upsample_bilinear2d(x[0], std::nullopt, false, factors);
    case Op::conv_transpose: return at::conv_transpose2d(x[0], x[1], {}, workload.stride, (x[1].size(2) - 1) / 2);
    case Op::einsum: return at::einsum(workload.equation, x);
    case Op::gaussian_process: return marginal_likelihood(x[0], examples);
    default: return per_example_gradients(x, examples, labels);
  }
  // clang-format on
}

struct Libtorch {
  using Tensor = at::Tensor;
  using Optimizer = std::unique_ptr<torch::optim::Optimizer>;
  using NoGrad = at::NoGradGuard;
  struct Cache {
    Tensor keys;
    Tensor values;
  };
  struct Autocast {
    explicit Autocast(const std::string& dtype) { at::autocast::set_autocast_enabled(at::kCPU, dtype == "bfloat16"); }
    Autocast(const Autocast&) = delete;
    ~Autocast() {
      at::autocast::set_autocast_enabled(at::kCPU, false);
      at::autocast::clear_cache();
    }
  };
  using In = const Tensor&;

  static constexpr auto draw = bench::draw;
  static constexpr auto to_array = bench::to_array;
  static constexpr auto compute = bench::compute;
  static constexpr auto compute_special = bench::compute_special;
  static Sizes shape_of(In x) { return x.sizes().vec(); }
  static Tensor variable(In x) { return x.detach().requires_grad_(); }
  static Work<Tensor> planned(const Workload& /*workload*/, Work<Tensor> work) { return work; }
  static Tensor detach(In x) { return x.detach(); }
  static Tensor contiguous(In x) { return x.contiguous(); }
  static std::vector<Tensor> grad(In y, const std::vector<Tensor>& x, In upstream) {
    return torch::autograd::grad({y}, x, {upstream});
  }
  static constexpr auto grad_in_any_layout = grad;
  static Optimizer adam(const std::vector<Tensor>& parameters, double rate) {
    return std::make_unique<torch::optim::Adam>(parameters, rate);
  }
  static Optimizer adamw(const std::vector<Tensor>& parameters, double rate) {
    return std::make_unique<torch::optim::AdamW>(parameters, rate);
  }
  static Optimizer momentum(const std::vector<Tensor>& parameters, double rate) {
    return std::make_unique<torch::optim::SGD>(parameters, torch::optim::SGDOptions(rate).momentum(0.9));
  }
  static void clear_grad(torch::optim::Optimizer& optimizer) { optimizer.zero_grad(); }

  static Tensor cross_entropy(In logits, In labels) { return at::cross_entropy_loss(logits, labels); }
  static Tensor linear(In x, In weight, In bias) { return at::linear(x, weight, bias); }
  static constexpr auto conv = bench::conv;
  static Tensor max_pool(In x, int64_t kernel) { return at::max_pool2d(x, kernel, 2, (kernel - 1) / 2); }
  static Tensor relu(In x) { return x.relu_(); }
  static Tensor gelu(In x) { return at::gelu(x); }
  static Tensor tanh_gelu(In x) { return at::gelu(x, "tanh"); }
  static Tensor layer_norm(In x, In weight, In bias) { return at::layer_norm(x, weight.sizes(), weight, bias); }
  static Tensor embedding(In table, In tokens) { return at::embedding(table, tokens); }
  static Tensor causal_attention(In q, In k, In v) { return at::scaled_dot_product_attention(q, k, v, {}, 0, true); }
  static Tensor reshape(In x, const Sizes& shape) { return x.reshape(shape); }
  static Tensor swap_heads(In x) { return x.transpose(1, 2); }
  static std::vector<Tensor> thirds(In x) { return x.chunk(3, 2); }

  // In place wherever torchvision's models are.
  static Tensor to_float(In x) { return x.to(at::kFloat); }
  static Tensor channels_last(In x) { return x.contiguous(at::MemoryFormat::ChannelsLast); }
  static constexpr auto channels_last_filters = channels_last;
  static Tensor relu6(Tensor x) { return at::hardtanh_(x, 0, 6); }
  static Tensor sum_into(In x, In y) { return x.add_(y); }
  static Tensor plane_means(In x) { return at::adaptive_avg_pool2d(x, {1, 1}).flatten(1); }
  static Tensor batch_norm(In x, In weight, In bias, In mean, In var, bool training) {
    return at::batch_norm(x, weight, bias, mean, var, training, 0.1, 1e-5, false);
  }

  static Tensor silu(In x) { return at::silu(x); }
  static Tensor rms_norm(In x, In weight) { return at::rms_norm(x, {weight.size(0)}, weight, 1e-5); }
  static Tensor last_position(In x) { return x.slice(1, -1); }
  static Tensor lora(In y, In x, In down, In up) {
    return (y + at::linear(at::linear(to_float(x), down) * 0.25, up)).to(y.scalar_type());
  }
  static auto rotary(int64_t first, int64_t length, int64_t width, In like) {
    const Tensor half = at::outer(at::arange(first, first + length, at::kFloat),
                                  at::pow(10000, at::arange(width / 2, at::kFloat) / (-width / 2)));
    const Tensor angles = at::cat({half, half}, -1);
    return [cos = angles.cos().to(like.scalar_type()), sin = angles.sin().to(like.scalar_type())](In x) {
      const std::vector<Tensor> halves = x.chunk(2, -1);
      return x * cos + at::cat({-halves[1], halves[0]}, -1) * sin;
    };
  }
  static Tensor grouped_attention(In q, In k, In v) {
    return at::scaled_dot_product_attention(q, k, v, {}, 0, q.size(2) > 1, {}, true);
  }
  static void append(Cache& cache, int64_t first, Tensor& k, Tensor& v) {
    const int64_t length = k.size(2);
    for (const auto& [held, more] : {std::tie(cache.keys, k), std::tie(cache.values, v)}) {
      if (!held.defined()) held = more.new_empty({more.size(0), more.size(1), length + 1, more.size(3)});
      held.narrow(2, first, length).copy_(more);
      more = held.narrow(2, 0, first + length);
    }
  }
};

}  // namespace

std::unique_ptr<Side> libtorch_side(const Workload& workload, const Inputs& inputs) {
  return library_side<Libtorch>(workload, inputs);
}

std::string start_libtorch() {
  at::set_num_threads(threads);
  return TORCH_VERSION ", " + at::get_cpu_capability();
}

}  // namespace bench
