#include <subgrad/subgrad.hpp>

#include "side.hpp"

namespace sg = subgrad;

namespace bench {
namespace {

sg::Tensor to_tensor(const Array& array) { return sg::tensor(array.values, array.shape); }
Array to_array(const sg::Tensor& x) { return {x.shape().to_vector(), x.to_vector<float>()}; }

sg::Tensor run(const Workload& workload, const std::vector<sg::Tensor>& x) {
  // clang-format off
  switch (workload.op) {
    case Op::max: return sg::reduce_max(x[0], workload.axes);
    case Op::min: return sg::reduce_min(x[0], workload.axes);
    case Op::sum: return sg::sum(x[0], workload.axes);
    case Op::mean: return sg::mean(x[0], workload.axes);
    case Op::cumsum: return sg::cumsum(x[0], workload.axes[0]);
    case Op::reverse_cumsum: return sg::cumsum(x[0], workload.axes[0], {.reverse = true});
    case Op::minimum: return sg::minimum(x[0], x[1]);
    case Op::maximum: break;
  }
  // clang-format on
  return sg::maximum(x[0], x[1]);
}

class SubgradSide final : public Side {
 public:
  SubgradSide(Workload workload, const Inputs& inputs)
      : workload_(std::move(workload)), upstream_(to_tensor(inputs.upstream)) {
    for (const Array& operand : inputs.operands) {
      untracked_.push_back(to_tensor(operand));
      tracked_.push_back(sg::variable(untracked_.back()));
    }
  }

  void forward() const override { run(workload_, untracked_); }
  void both() const override { gradients(); }
  std::vector<Array> results() const override {
    std::vector<Array> arrays{to_array(run(workload_, untracked_))};
    for (const sg::Tensor& gradient : gradients()) arrays.push_back(to_array(gradient));
    return arrays;
  }

 private:
  std::vector<sg::Tensor> gradients() const {
    std::vector<sg::Tensor> all = sg::grad(run(workload_, tracked_), tracked_, {.grad_output = upstream_});
    for (sg::Tensor& gradient : all) gradient = sg::contiguous(gradient);
    return all;
  }

  Workload workload_;
  sg::Tensor upstream_;
  std::vector<sg::Tensor> untracked_;
  std::vector<sg::Tensor> tracked_;
};

}  // namespace

Inputs random_inputs(const Workload& workload) {
  sg::manual_seed(0);
  Inputs inputs;
  std::vector<sg::Tensor> operands;
  for (const Sizes& shape : workload.shapes) {
    operands.push_back(sg::rand(shape));
    inputs.operands.push_back(to_array(operands.back()));
  }
  inputs.upstream = to_array(sg::rand(run(workload, operands).shape()));
  return inputs;
}

std::unique_ptr<Side> subgrad_side(const Workload& workload, const Inputs& inputs) {
  return std::make_unique<SubgradSide>(workload, inputs);
}

std::string start_subgrad(int threads) {
  sg::set_num_threads(threads);
  return std::string(sg::version()) + ", " + sg::name_of(sg::active_isa());
}

}  // namespace bench
