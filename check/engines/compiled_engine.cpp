#include <subgrad/check/engine.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/version.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/transforms/compile.hpp>

namespace subgrad {

using namespace detail;

namespace {

/// Ones where `x` has elements, under the same strides.
Tensor decoy_for(const Tensor& x) {
  const auto [begin, end] = layout_of(x).span();
  return view_of(filled({std::max<int64_t>(end - begin, 1)}, 1, x.dtype(), x.device()), layout_of(x), -begin);
}

}  // namespace

EngineInfo CompiledEngine::info() const {
  return {device_.is_cpu() ? "subgrad, compiled" : text("subgrad on ", device_, ", compiled"), std::string(version())};
}

EngineReply CompiledEngine::run(const EngineRequest& request) try {
  const Compiled plan = compile([&](const std::vector<Tensor>& given) {
    EngineRequest own = request;
    auto next = given.begin();
    for (const auto& [name, unused] : request.inputs) own.inputs.set(name, *next++);
    for (const auto& [name, unused] : request.grad_outputs) own.grad_outputs.set(name, *next++);
    const EngineReply reply = SubgradEngine(device_).run(own);
    std::vector<Tensor> results;
    for (const std::string& name : request.outputs) results.push_back(reply.outputs[name]);
    for (const std::string& name : request.gradients) results.push_back(reply.gradients[name]);
    return results;
  });
  std::vector<Tensor> inputs;
  std::vector<Tensor> decoys;
  for (const NamedTensors* tensors : {&request.inputs, &request.grad_outputs}) {
    for (const auto& [name, x] : *tensors) decoys.push_back(decoy_for(inputs.emplace_back(alias_of(x))));
  }
  try {
    plan(decoys);
  } catch (const ValueError&) {
    // Ones may be no valid indices or matrices. An error of the steps themselves comes again below.
  }
  const std::vector<Tensor> results = plan(inputs);
  synchronize(device_);
  EngineReply reply;
  auto next = results.begin();
  for (const std::string& name : request.outputs) reply.outputs.add(name, *next++);
  for (const std::string& name : request.gradients) reply.gradients.add(name, *next++);
  return reply;
} catch (const CompileError& error) {
  const std::string_view message = error.what();
  throw UnsupportedError(text(message.substr(0, message.find(':')), " reads values on the host"));
}

}  // namespace subgrad
