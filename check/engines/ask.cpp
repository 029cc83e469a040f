#include <subgrad/check/engines/ask.hpp>
#include <subgrad/check/engines/faults.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

Step resolved(Step step, const Evaluation& own, const EngineInfo& engine) {
  const OpRow& row = step_op(step.op);
  if (row.random) throw UnsupportedError(step.op + " draws random numbers, which differ from engine to engine");
  if (engine.ops && std::ranges::count(*engine.ops, step.op) == 0) throw UnsupportedError("it lacks the op " + step.op);
  for (const LinkedAttr& attr : std::exchange(step.linked_attrs, {})) {
    try {
      step.attrs.set(attr.name, attr_from(row, attr.name, own.values.at(attr.from)));
    } catch (const std::exception&) {
      throw UnsupportedError(text("the attribute ", attr.name, " of ", step.op, " has no value to send"));
    }
  }
  step.attrs = with_defaults(row, step.attrs);
  return step;
}

NamedTensors picked(const NamedTensors& given, const std::vector<std::string>& names, const char* what) {
  NamedTensors tensors;
  for (const std::string& name : names) {
    if (!given.contains(name)) throw EngineFault("garbage", text("the engine's reply lacks ", what, json_string(name)));
    tensors.add(name, alias_of(on_host(given[name])));
  }
  return tensors;
}

Answer answer_to(Engine& engine, const EngineRequest& request) {
  const EngineReply reply = checked_run(engine, request);
  return {.values = {reply.outputs.begin(), reply.outputs.end()},
          .gradients = {reply.gradients.begin(), reply.gradients.end()}};
}

}  // namespace

EngineRequest request_for(const HeldCase& test, const Evaluation& own, const std::set<std::string>& outputs,
                          const EngineInfo& engine) {
  EngineRequest request{{}, {}, {outputs.begin(), outputs.end()}};
  for (const auto& [name, x] : test.inputs) request.inputs.add(name, x);
  for (const Step& step : test.steps) request.steps.push_back(resolved(step, own, engine));
  if (!own.error.empty()) return request;
  for (const auto& [name, unused] : test.expected_grads) request.gradients.push_back(name);
  if (request.gradients.empty()) return request;
  for (const auto& [name, seed] : own.seeds) request.grad_outputs.add(name, seed);
  return request;
}

EngineReply checked_run(Engine& engine, const EngineRequest& request) {
  EngineReply reply = engine.run(request);
  // A function that is being checked has results that no request names.
  if (!request.outputs.empty()) reply.outputs = picked(reply.outputs, request.outputs, "");
  reply.gradients = picked(reply.gradients, request.gradients, "the gradient of ");
  return reply;
}

Answer ask(Engine& engine, const HeldCase& test, const Evaluation& own, const std::set<std::string>& outputs) {
  try {
    const EngineInfo info = engine.info();
    EngineRequest request = request_for(test, own, outputs, info);
    if (request.gradients.empty()) return answer_to(engine, request);
    std::string reason = "it runs forward only";
    try {
      if (info.gradients) return answer_to(engine, request);
    } catch (const UnsupportedError& error) {
      reason = error.what();
    }
    if (outputs.empty()) throw UnsupportedError(reason);
    Answer answer = answer_to(engine, {request.inputs, request.steps, request.outputs});
    answer.message = reason.empty() ? "unsupported" : reason;
    return answer;
  } catch (const Interrupted&) {
    throw;
  } catch (const UnsupportedError& error) {
    return {Answer::Status::unsupported, *error.what() != '\0' ? error.what() : "unsupported"};
  } catch (const EngineFault& fault) {
    return {Answer::Status::fault, fault.what(), fault.kind};
  } catch (const std::exception& error) {
    return {Answer::Status::error, text("the engine gave an error: ", error.what()), "error"};
  } catch (...) {
    return {Answer::Status::error, "the engine threw what is no std::exception", "error"};
  }
}

std::string label_of(const EngineInfo& engine) {
  return engine.version.empty() ? engine.name : text(engine.name, ' ', engine.version);
}

}  // namespace subgrad::detail
