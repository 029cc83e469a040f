// The two engines that run here, on the evaluator of cases.

#include <subgrad/autograd/custom_op.hpp>
#include <subgrad/check/cases/held_case.hpp>
#include <subgrad/check/engine.hpp>
#include <subgrad/core/base/version.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

EngineReply evaluated(const EngineRequest& request, StepRunner runner) {
  HeldCase test{.inputs = {request.inputs.begin(), request.inputs.end()},
                .steps = request.steps,
                .grad_outputs = {request.grad_outputs.begin(), request.grad_outputs.end()}};
  for (const std::string& name : request.gradients) test.expected_grads[name] = {};
  const Evaluation run = evaluate_in_budget(test, {.keeps_flows = false, .runner = std::move(runner)});
  if (run.exception) std::rethrow_exception(run.exception);
  EngineReply reply;
  for (const std::string& name : request.outputs) reply.outputs.add(name, alias_of(on_host(run.values.at(name))));
  for (const auto& [name, gradient] : run.gradients) reply.gradients.add(name, on_host(gradient));
  return reply;
}

/// Copies, so that a kernel which writes to its input spoils nothing.
std::vector<Tensor> copies_of(std::vector<Tensor> tensors) {
  for (Tensor& x : tensors) x = x.defined() ? copy_of(x, x.dtype()) : x;
  return tensors;
}

}  // namespace

EngineInfo SubgradEngine::info() const {
  return {device_.is_cpu() ? "subgrad" : text("subgrad on ", device_), std::string(version())};
}

EngineReply SubgradEngine::run(const EngineRequest& request) {
  const DefaultDevice chosen(device_);
  return evaluated(request, {});
}

KernelEngine& KernelEngine::define(const std::string& op, Kernels kernels) {
  if (op == grad_step) fail<ValueError>("KernelEngine: grad is a step, and has no kernel; give each op a backward");
  kernels_[step_op(op).name] = std::move(kernels);
  return *this;
}

EngineInfo KernelEngine::info() const {
  EngineInfo found{.name = name_, .ops = std::vector<std::string>(), .gradients = false};
  for (const auto& [op, kernels] : kernels_) {
    found.ops->push_back(op);
    found.gradients = found.gradients || kernels.backward;
  }
  return found;
}

EngineReply KernelEngine::run(const EngineRequest& request) {
  const DefaultDevice host{Device()};
  return evaluated(request, [this](const Step& step, Values& values) {
    const auto found = kernels_.find(step.op);
    if (found == kernels_.end()) throw UnsupportedError("it lacks the op " + step.op);
    const Kernels& kernels = found->second;
    const OpRow& row = step_op(step.op);
    std::vector<Tensor> inputs(std::max(step.inputs.size(), row.inputs.size()));
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i].empty()) continue;
      const DType dtype = (inputs[i] = values.at(step.inputs[i])).dtype();
      if (dtypes_.empty() || std::ranges::count(dtypes_, dtype) > 0 || !is_operand(row, i, dtype)) continue;
      throw UnsupportedError(text("it takes no ", dtype));
    }
    const size_t count = step.outputs.size();
    const auto forward = [=, &kernels](const std::vector<Tensor>& x) {
      std::vector<Tensor> results = kernels.forward({copies_of(x), step.attrs});
      if (results.size() < count) fail<ValueError>("the kernel gave ", results.size(), " results, not ", count);
      return results;
    };
    const auto given = std::make_shared<size_t>();
    const auto backward = [=, &kernels, input_count = inputs.size()](const CustomBackward& b) {
      if (!kernels.backward) throw UnsupportedError("it has no backward for " + step.op);
      KernelCall call{{}, step.attrs};
      for (size_t i = 0; i < input_count; ++i) call.inputs.push_back(b.input(i));
      for (size_t i = 0; i < *given; ++i) {
        call.outputs.push_back(b.output(i));
        call.grads.push_back(is_floating(b.output(i).dtype()) ? b.grad(i) : Tensor());
      }
      std::vector<Tensor> gradients =
          kernels.backward({copies_of(call.inputs), call.attrs, copies_of(call.outputs), copies_of(call.grads)});
      gradients.resize(std::max(gradients.size(), input_count));
      return gradients;
    };
    const std::vector<Tensor> results = CustomOp(step.op, forward, backward).call(inputs);
    *given = results.size();
    for (size_t i = 0; i < count; ++i) values[step.outputs[i]] = results[i];
  });
}

}  // namespace subgrad
