#include <subgrad/autograd/custom_op.hpp>
#include <subgrad/check/engines/ask.hpp>
#include <subgrad/check/engines/engine_function.hpp>
#include <subgrad/check/engines/message.hpp>
#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/tensor_access.hpp>

namespace subgrad::detail {
namespace {

/// The process that started this one, and has the function.
class Caller : public Engine {
 public:
  Caller(int input, int output) : input_(Descriptor::duplicate(input)), output_(Descriptor::duplicate(output)) {}

  EngineInfo info() const override { return {"function"}; }
  EngineReply run(const EngineRequest& request) override {
    send(request_bytes(request));
    return reply_in(receive());
  }

  void send(const std::string& bytes) const {
    if (!output_.write(bytes)) throw IoError("cannot write to the caller: " + last_system_error());
  }
  Message receive() {
    for (;;) {
      if (std::optional<Message> message = take_message(received_)) return std::move(*message);
      if (input_.read_some(received_) <= 0)
        throw IoError("the input ended before a whole message; see docs/engine-protocol.md");
    }
  }

 private:
  Descriptor input_;
  Descriptor output_;
  std::string received_;
};

}  // namespace

GradcheckReport gradcheck_request(Engine& engine, const EngineRequest& request, const std::vector<std::string>& varied,
                                  const GradcheckOptions& options) {
  if (!engine.info().gradients) throw UnsupportedError("it runs forward only");
  // The checker takes some exceptions for a verdict, but one of the engine's ends the check.
  std::exception_ptr thrown;
  std::vector<std::string> outputs = request.outputs;
  const auto run_at = [&](EngineRequest moved, const std::vector<Tensor>& inputs) {
    if (thrown) std::rethrow_exception(thrown);
    for (size_t i = 0; i < varied.size(); ++i)
      moved.inputs.set(varied[i], copy_of(inputs[i], request.inputs[varied[i]].dtype()));
    try {
      return checked_run(engine, moved);
    } catch (...) {
      thrown = std::current_exception();
      throw;
    }
  };
  const auto forward = [&](const std::vector<Tensor>& inputs) {
    const NamedTensors results = run_at(request, inputs).outputs;
    for (size_t i = outputs.size(); request.outputs.empty() && i < results.size(); ++i) outputs.push_back(text(i));
    std::vector<Tensor> ordered(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) ordered[i] = results[outputs[i]];
    return ordered;
  };
  const auto backward = [&](const CustomBackward& b) {
    EngineRequest sweep = request;
    std::vector<Tensor> inputs(varied.size());
    for (size_t i = 0; i < varied.size(); ++i) {
      inputs[i] = b.input(i);
      if (is_floating(inputs[i].dtype())) sweep.gradients.push_back(varied[i]);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_floating(b.output(i).dtype())) sweep.grad_outputs.add(outputs[i], alias_of(b.grad(i)));
    }
    const NamedTensors given = run_at(sweep, inputs).gradients;
    std::vector<Tensor> gradients(varied.size());
    for (size_t i = 0; i < varied.size(); ++i) {
      if (given.contains(varied[i])) gradients[i] = dense(given[varied[i]], inputs[i].dtype());
    }
    return gradients;
  };
  const std::string name = request.steps.size() == 1 ? request.steps[0].op : engine.info().name;
  const CustomOp op(name, forward, backward, {.once_differentiable = true});

  std::vector<Tensor> inputs(varied.size());
  for (size_t i = 0; i < varied.size(); ++i) inputs[i] = on_host(request.inputs[varied[i]]);
  // A request has no strides.
  GradcheckOptions dense_only = options;
  dense_only.try_strides = false;
  const DefaultDevice host{Device()};
  GradcheckReport report = gradcheck([&](const std::vector<Tensor>& x) { return op.call(x); }, inputs, dense_only);
  if (thrown) std::rethrow_exception(thrown);
  // The checker sees one op, so naming it says nothing, and it cannot go op by op.
  if (const size_t blame = report.message.find("\nthe op "); blame != std::string::npos) {
    report.message.erase(blame, report.message.find('\n', blame + 1) - blame);
  }
  if (request.steps.size() != 1) report.op.clear();
  return report;
}

GradcheckReport serve_function_check(int input, int output) {
  Caller caller(input, output);
  const Message opening = caller.receive();
  const JsonValue json = opening.json();
  EngineRequest request;
  for (const std::string& name : strings_in(json.at("inputs")))
    request.inputs.add(name, opening.tensors["input/" + name]);
  GradcheckOptions options{.input_names = strings_in(json.at("varied"))};
  if (const auto seed = json.find("seed")) options.seed = static_cast<uint64_t>(seed->integer());
  if (const auto tolerance = json.find("tolerance")) options.tolerance = tolerance->number().as<double>();
  if (const auto effort = json.find("effort")) options.effort = effort->number().as<double>();
  GradcheckReport report = gradcheck_request(caller, request, options.input_names, options);
  const char* outcome = report.passed() ? "passed" : report.failed() ? "failed" : "undecided";
  caller.send(message_bytes(text(R"({"report": {"outcome": ")", outcome, R"(", "verdict": ")", report.verdict,
                                 R"(", "message": )", json_string(report.message), "}}")));
  return report;
}

}  // namespace subgrad::detail
