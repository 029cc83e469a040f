#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/check/cases/case_paths.hpp>
#include <subgrad/check/engines/ask.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/version.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/io/atomic_file.hpp>
#include <subgrad/onnx/engine.hpp>
#include <subgrad/onnx/model.hpp>

#include <filesystem>

namespace subgrad {
namespace {

namespace fs = std::filesystem;
using namespace detail;

/// The ports are named by their places, and the other values so that none takes such a name.
onnx::Model model_of(const EngineRequest& request) try {
  Graph graph;
  std::map<std::string, std::string> names{{"", ""}};
  for (const auto& [name, x] : request.inputs)
    names[name] = graph.add_input(text("input", graph.inputs().size()), PartialShape(x.shape()), x.dtype());
  for (Step step : request.steps) {
    for (std::string& name : step.inputs) name = names.at(name);
    for (std::string& name : step.outputs) name = names.try_emplace(name, text("value", names.size())).first->second;
    graph.add_step(std::move(step));
  }
  for (const std::string& name : request.outputs)
    graph.add_output(text("output", graph.outputs().size()), names.at(name));
  return onnx::export_graph(graph);
} catch (const Error& error) {
  throw UnsupportedError(text("it cannot be exported to ONNX: ", error.what()));
}

class Exporter : public OnnxTranslator {
 public:
  EngineInfo info() const override {
    return {.name = "ONNX", .version = text("by subgrad ", version()), .gradients = false};
  }

  std::string model(const EngineRequest& request) override {
    // The export takes a call for valid, so subgrad must have taken it.
    try {
      SubgradEngine().run(request);
    } catch (const Error& error) {
      throw UnsupportedError(text("a call that is not valid has no ONNX model: ", error.what()));
    }
    return onnx::serialized(model_of(request));
  }

  EngineReply run(const EngineRequest& request) override {
    const NoGrad untracked;
    NamedTensors feeds;
    for (const auto& [name, x] : request.inputs) feeds.add(text("input", feeds.size()), x);
    const NamedTensors results = onnx::import_model(model_of(request), onnx::model_limits({})).run(feeds);
    EngineReply reply;
    for (const std::string& name : request.outputs)
      reply.outputs.add(name, results[text("output", reply.outputs.size())]);
    return reply;
  }
};

void write_file(const fs::path& path, const std::string& bytes) {
  AtomicFile file("write_onnx_tests", path.string());
  file.write(bytes);
  file.commit();
}

/// ONNX's runner takes one tolerance for all outputs, so that of the coarsest is written.
std::string tolerance_json(const Tolerance& tolerance, const std::vector<Tensor>& outputs) {
  DType dtype = DType::float64;
  for (const Tensor& x : outputs) {
    if (is_floating(x.dtype()) && epsilon_of(x.dtype()) > epsilon_of(dtype)) dtype = x.dtype();
  }
  const Bounds bounds = tolerance.exact ? Bounds{0, 0}
                        : tolerance.ulp ? Bounds{static_cast<double>(*tolerance.ulp) * epsilon_of(dtype), 0}
                                        : bounds_for(dtype, tolerance);
  return text(R"({"rtol": )", element_text(bounds.rtol, DType::float64), R"(, "atol": )",
              element_text(bounds.atol, DType::float64), "}\n");
}

/// Returns the name of its folder.
std::string write_test(const Case& test, const fs::path& parent, const CaseLimits& limits) {
  if (!test.error.empty()) throw UnsupportedError("it expects an error");
  if (test.expected.empty()) throw UnsupportedError("it expects only gradients");
  const HeldCase forward{.inputs = hold(test).inputs, .steps = test.steps};
  const Evaluation own = evaluate(forward, limits, {.keeps_flows = false});
  if (own.exception) std::rethrow_exception(own.exception);
  std::set<std::string> names;
  std::vector<Tensor> outputs;
  for (const auto& [name, literal] : test.expected) {
    names.insert(name);
    outputs.push_back(literal.build(own.values.at(name).dtype()));
  }
  const EngineRequest request = request_for(forward, own, names, {});
  const std::string model = onnx::serialized(model_of(request));

  const std::string stem = "test_" + file_stem(test.name, '_');
  fs::path folder = parent / to_path(stem);
  for (int number = 2; fs::exists(folder); ++number) folder = parent / to_path(text(stem, '_', number));
  const fs::path data = folder / text(onnx_data_set, 0);
  fs::create_directories(data);
  const auto write_all = [&](const char* kind, const std::vector<Tensor>& tensors) {
    for (size_t i = 0; i < tensors.size(); ++i)
      write_file(data / text(kind, '_', i, ".pb"), onnx::serialized(tensors[i], text(kind, i)));
  };
  write_all("input", request.inputs.tensors());
  write_all("output", outputs);
  write_file(folder / "data.json", tolerance_json(test.tolerance, outputs));
  write_file(folder / "model.onnx", model);
  return folder.filename();
}

}  // namespace

std::shared_ptr<OnnxTranslator> onnx_translator() { return std::make_shared<Exporter>(); }

ReplayReport write_onnx_tests(const std::vector<std::string>& paths, const std::string& folder,
                              const ReplayOptions& options) {
  const DefaultDevice host{Device()};
  std::error_code error;
  fs::create_directories(to_path(folder), error);
  if (error) fail<IoError>("cannot make the folder '", folder, "': ", error.message());
  if (!fs::is_empty(to_path(folder), error)) fail<IoError>("the folder '", folder, "' is not empty; name a new one");
  ReplayReport report;
  const auto write = [&](const CaseFile& file) {
    for (size_t i = 0; i < file.size(); ++i) {
      if (!is_selected(options.filters, file.path(), file.name(i))) continue;
      CaseResult& result = report.cases.emplace_back(CaseResult{file.path(), file.name(i)});
      try {
        result.notes.push_back("wrote " + write_test(case_at(file, i), to_path(folder), options.limits));
      } catch (const UnsupportedError& reason) {
        result.skip_reason = reason.what();
      } catch (const std::exception& failure) {
        result.failures.emplace_back(failure.what());
      }
      if (options.on_case) options.on_case(result);
    }
  };
  const auto refuse = [&](const std::string& message) {
    report.errors.push_back(message);
    if (options.on_error) options.on_error(message);
  };
  for_each_case_file(paths, options.limits, write, refuse);
  return report;
}

}  // namespace subgrad
