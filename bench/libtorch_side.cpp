#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/optim/adam.h>
#include <torch/version.h>

#include <map>

#include "models.hpp"

namespace bench {
namespace {

using at::Tensor;

Tensor to_tensor(const Array& array, const std::string& dtype = "float32") {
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

class OpSide final : public LocalSide {
 public:
  OpSide(Workload workload, const Inputs& inputs) : workload_(std::move(workload)) {
    for (const Array& operand : inputs.operands) untracked_.push_back(to_tensor(operand, workload_.dtype));
    if (!workload_.has_backward()) return;
    for (const Tensor& operand : untracked_) tracked_.push_back(operand.detach().requires_grad_());
    upstream_ = to_tensor(inputs.upstream, workload_.dtype);
  }

  std::vector<Array> results() override {
    std::vector<Array> arrays{to_array(compute(workload_, untracked_))};
    if (tracked_.empty()) return arrays;
    for (const Tensor& gradient : gradients()) arrays.push_back(to_array(gradient));
    return arrays;
  }

 private:
  void run(Pass pass) override { pass == Pass::forward ? void(compute(workload_, untracked_)) : void(gradients()); }

  std::vector<Tensor> gradients() const {
    std::vector<Tensor> all = torch::autograd::grad({compute(workload_, tracked_)}, tracked_, {upstream_});
    for (Tensor& gradient : all) gradient = gradient.contiguous();
    return all;
  }

  Workload workload_;
  Tensor upstream_;
  std::vector<Tensor> untracked_;
  std::vector<Tensor> tracked_;
};

struct Ops {
  using In = const Tensor&;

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

std::vector<Tensor> variables_of(const std::vector<Array>& arrays) {
  std::vector<Tensor> variables;
  variables.reserve(arrays.size());
  for (const Array& array : arrays) variables.push_back(to_tensor(array).requires_grad_());
  return variables;
}

class TrainingSide final : public LocalSide {
 public:
  TrainingSide(Op model, const Inputs& inputs)
      : model_(model),
        examples_(to_tensor(inputs.examples, model == Op::transformer ? "int64" : "float32")),
        labels_(to_tensor(inputs.labels, "int64")),
        parameters_(variables_of(inputs.operands)),
        optimizer_(parameters_, training_rate) {}

  std::vector<Array> results() override {
    std::vector<Array> arrays{to_array(loss())};
    for (const Tensor& gradient : torch::autograd::grad({loss()}, parameters_)) arrays.push_back(to_array(gradient));
    return arrays;
  }

 private:
  Tensor loss() const { return at::cross_entropy_loss(model_logits<Ops>(model_, parameters_, examples_), labels_); }

  void run(Pass /*pass*/) override {
    optimizer_.zero_grad();
    loss().backward();
    optimizer_.step();
  }

  Op model_;
  Tensor examples_;
  Tensor labels_;
  std::vector<Tensor> parameters_;
  torch::optim::Adam optimizer_;
};

}  // namespace

std::unique_ptr<Side> libtorch_side(const Workload& workload, const Inputs& inputs) {
  if (workload.is_training()) return std::make_unique<TrainingSide>(workload.op, inputs);
  return std::make_unique<OpSide>(workload, inputs);
}

std::string start_libtorch() {
  at::set_num_threads(threads);
  return TORCH_VERSION ", " + at::get_cpu_capability();
}

}  // namespace bench
