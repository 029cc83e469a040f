#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/optim/adam.h>
#include <torch/version.h>

#include <map>

#include "library_side.hpp"

namespace bench {
namespace {

using at::Tensor;

Tensor to_tensor(const Array& array, const std::string& dtype) {
  const std::map<std::string, at::ScalarType> dtypes{
      {"uint8", at::kByte}, {"int8", at::kChar},     {"int16", at::kShort},   {"int32", at::kInt},
      {"int64", at::kLong}, {"float32", at::kFloat}, {"float64", at::kDouble}};
  if (!dtypes.contains(dtype)) throw std::invalid_argument("the benchmark does not take the dtype '" + dtype + "'");
  return at::from_blob(const_cast<float*>(array.values.data()), array.shape, at::kFloat)
      .to(dtypes.at(dtype), false, true);
}

Array to_array(const Tensor& x) {
  const Tensor dense = x.detach().to(at::kFloat).contiguous();
  const float* values = dense.const_data_ptr<float>();
  return {x.sizes().vec(), {values, values + x.numel()}};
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
    default: return chain(x, workload.length);
  }
  // clang-format on
}

struct Libtorch {
  using Tensor = at::Tensor;
  using Adam = torch::optim::Adam;
  using In = const Tensor&;

  static constexpr auto to_tensor = bench::to_tensor;
  static constexpr auto to_array = bench::to_array;
  static constexpr auto compute = bench::compute;
  static Tensor variable(In x) { return x.detach().requires_grad_(); }
  static Tensor contiguous(In x) { return x.contiguous(); }
  static auto grad(In y, const std::vector<Tensor>& x, In upstream) {
    return torch::autograd::grad({y}, x, {upstream});
  }
  static Adam adam(const std::vector<Tensor>& parameters, double rate) { return Adam(parameters, rate); }
  static void clear_grad(Adam& optimizer) { optimizer.zero_grad(); }

  static Tensor cross_entropy(In logits, In labels) { return at::cross_entropy_loss(logits, labels); }
  static Tensor linear(In x, In weight, In bias) { return at::linear(x, weight, bias); }
  static Tensor conv(In x, In weight, In bias) { return at::conv2d(x, weight, bias, 1, 1); }
  static Tensor max_pool(In x) { return at::max_pool2d(x, 2); }
  static Tensor relu(In x) { return at::relu(x); }
  static Tensor gelu(In x) { return at::gelu(x); }
  static Tensor layer_norm(In x, In weight) { return at::layer_norm(x, weight.sizes(), weight); }
  static Tensor embedding(In table, In tokens) { return at::embedding(table, tokens); }
  static Tensor causal_attention(In q, In k, In v) { return at::scaled_dot_product_attention(q, k, v, {}, 0, true); }
  static Tensor reshape(In x, const Sizes& shape) { return x.reshape(shape); }
  static Tensor swap_heads(In x) { return x.transpose(1, 2); }
  static std::vector<Tensor> thirds(In x) { return x.chunk(3, 2); }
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
