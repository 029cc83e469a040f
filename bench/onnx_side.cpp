#include <subgrad/onnx.hpp>
#include <subgrad/subgrad.hpp>

#include "side.hpp"

namespace sg = subgrad;

namespace bench {
namespace {

/// Every input gets the shape of the workload. One of integers, such as tokens or a mask, is all ones.
class OnnxSide final : public LocalSide {
 public:
  OnnxSide(const Workload& workload, const Inputs& inputs)
      : graph_(sg::read_onnx(onnx_file(workload))), compiled_(sg::compile(graph_)), is_compiled_(workload.compiled) {
    const sg::Tensor values = sg::tensor(inputs.examples.array().values, inputs.examples.shape);
    for (const sg::Graph::Input& input : graph_.inputs())
      feeds_.add(input.name, sg::is_floating(input.dtype) ? values : sg::ones(values.shape(), input.dtype));
  }

  std::vector<Array> results() override {
    const sg::Tensor y = infer();
    return {{y.shape().to_vector(), y.to_vector<float>()}};
  }

 private:
  sg::Tensor infer() const {
    const sg::NoGrad untracked;
    return (is_compiled_ ? compiled_.run(feeds_) : graph_.run(feeds_)).tensors().front();
  }
  void run(Pass /*pass*/) override { infer(); }

  sg::Graph graph_;
  sg::CompiledGraph compiled_;
  bool is_compiled_;
  sg::NamedTensors feeds_;
};

}  // namespace

std::unique_ptr<Side> onnx_side(const Workload& workload, const Inputs& inputs) {
  return std::make_unique<OnnxSide>(workload, inputs);
}

}  // namespace bench
