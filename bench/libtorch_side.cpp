#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/ops/from_blob.h>
#include <torch/csrc/api/include/torch/version.h>
#include <torch/csrc/autograd/autograd.h>

#include "side.hpp"

namespace bench {
namespace {

at::Tensor to_tensor(const Array& array) {
  return at::from_blob(const_cast<float*>(array.values.data()), array.shape, at::kFloat).clone();
}

Array to_array(const at::Tensor& x) {
  const at::Tensor dense = x.contiguous();
  const float* values = dense.const_data_ptr<float>();
  return {x.sizes().vec(), {values, values + x.numel()}};
}

at::Tensor run(const Workload& workload, const std::vector<at::Tensor>& x) {
  const at::IntArrayRef axes = workload.axes;
  // clang-format off
  switch (workload.op) {
    case Op::max: return x[0].amax(axes);
    case Op::min: return x[0].amin(axes);
    case Op::sum: return x[0].sum(axes);
    case Op::mean: return x[0].mean(axes);
    case Op::cumsum: return x[0].cumsum(axes[0]);
    case Op::reverse_cumsum: return x[0].flip(axes).cumsum(axes[0]).flip(axes);  // it has no reverse mode
    case Op::minimum: return x[0].minimum(x[1]);
    case Op::maximum: break;
  }
  // clang-format on
  return x[0].maximum(x[1]);
}

class LibtorchSide final : public Side {
 public:
  LibtorchSide(Workload workload, const Inputs& inputs)
      : workload_(std::move(workload)), upstream_(to_tensor(inputs.upstream)) {
    for (const Array& operand : inputs.operands) {
      untracked_.push_back(to_tensor(operand));
      tracked_.push_back(untracked_.back().detach().requires_grad_());
    }
  }

  void forward() const override { run(workload_, untracked_); }
  void both() const override { gradients(); }
  std::vector<Array> results() const override {
    std::vector<Array> arrays{to_array(run(workload_, untracked_))};
    for (const at::Tensor& gradient : gradients()) arrays.push_back(to_array(gradient));
    return arrays;
  }

 private:
  std::vector<at::Tensor> gradients() const {
    std::vector<at::Tensor> all = torch::autograd::grad({run(workload_, tracked_)}, tracked_, {upstream_});
    for (at::Tensor& gradient : all) gradient = gradient.contiguous();
    return all;
  }

  Workload workload_;
  at::Tensor upstream_;
  std::vector<at::Tensor> untracked_;
  std::vector<at::Tensor> tracked_;
};

}  // namespace

std::unique_ptr<Side> libtorch_side(const Workload& workload, const Inputs& inputs) {
  return std::make_unique<LibtorchSide>(workload, inputs);
}

std::string start_libtorch(int threads) {
  at::set_num_threads(threads);
  return TORCH_VERSION ", " + at::get_cpu_capability();
}

}  // namespace bench
