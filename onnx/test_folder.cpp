#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/check/cases/case.hpp>
#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/cases/case_paths.hpp>
#include <subgrad/check/compare.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/json.hpp>
#include <subgrad/io/tensor_file.hpp>
#include <subgrad/onnx/model.hpp>
#include <subgrad/onnx/test_folder.hpp>
#include <subgrad/ops/shape/copies.hpp>

#include <algorithm>
#include <filesystem>

namespace subgrad {
namespace {

namespace fs = std::filesystem;
using namespace detail;

class OnnxTest {
 public:
  OnnxTest(fs::path folder, const CaseLimits& limits, Device device)
      : folder_(std::move(folder)),
        device_(device),
        limits_{file_limit(limits), run_limits(limits).bytes, step_limit(limits)} {}

  void run(CaseResult& result) {
    try {
      if (!fs::exists(folder_ / "model.onnx")) throw Skip("its model has to be downloaded");
      read_tolerance();
      stage_ = "model.onnx";
      model_ = onnx::read_model((folder_ / stage_).string(), limits_);
      graph_ = onnx::import_model(model_, limits_);
      if (!device_.is_cpu()) graph_ = to(graph_, device_);
      std::set<std::string> data_sets;
      for (const auto& entry : fs::directory_iterator(folder_)) data_sets.insert(entry.path().filename().string());
      std::erase_if(data_sets, [](const std::string& name) { return !name.starts_with(onnx_data_set); });
      if (data_sets.empty()) fail<IoError>("there is no folder ", onnx_data_set, "* beside it");
      for (const std::string& name : data_sets) run_data_set(name, result.failures);
    } catch (const Skip& reason) {
      result.skip_reason = reason.what();
    } catch (const OnnxUnsupportedError& error) {
      result.skip_reason = text("it needs ", error.what());
    } catch (const std::exception& error) {
      result.failures.push_back(text(stage_, ": ", error.what()));
    }
  }

 private:
  struct Skip : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  void read_tolerance() {
    stage_ = "data.json";
    if (!fs::exists(folder_ / stage_)) return;
    const JsonDocument document(read_up_to((folder_ / stage_).string(), limits_.file.most), limits_.file);
    if (const auto rtol = document.root().find("rtol")) rtol_ = rtol->number().as<double>();
    if (const auto atol = document.root().find("atol")) atol_ = atol->number().as<double>();
  }

  std::vector<Tensor> read_tensors(const std::string& data_set, const char* kind,
                                   const std::vector<Graph::Input>& ports) {
    std::vector<Tensor> tensors;
    for (const Graph::Input& port : ports) {
      stage_ = text(data_set, "/", kind, "_", tensors.size(), ".pb");
      try {
        tensors.push_back(onnx::read_tensor((folder_ / stage_).string(), limits_));
      } catch (const OnnxUnsupportedError& error) {
        throw Skip(text("it stores its ", port.dtype, " data as ", error.what()));
      }
    }
    return tensors;
  }

  /// A data set has a file for each input, or only for those without an initializer.
  std::vector<Graph::Input> fed_inputs(const std::string& data_set) const {
    const std::vector<Graph::Input>& all = model_.body.inputs;
    return fs::exists(folder_ / data_set / text("input_", std::ssize(all) - 1, ".pb")) ? all : graph_.inputs();
  }

  /// The outputs, and whether they drew random numbers.
  std::pair<NamedTensors, bool> outputs(const NamedTensors& feeds, uint64_t seed) const {
    PrivateStream stream({seed});
    NamedTensors results = graph_.run(feeds);
    return {std::move(results), stream.position() > 0};
  }

  /// A draw need not show, as in a dropout of ratio 0.
  bool varies(const NamedTensors& feeds, const std::string& output, const Tensor& value) const {
    constexpr uint64_t other_seeds = 8;
    for (uint64_t seed = 1; seed <= other_seeds; ++seed) {
      if (!compare(outputs(feeds, seed).first[output], value, {.exact = true}).matches()) return true;
    }
    return false;
  }

  void run_data_set(const std::string& name, std::vector<std::string>& failures) {
    const Body& body = model_.body;
    const std::vector<Graph::Input> ports = fed_inputs(name);
    const std::vector<Tensor> inputs = read_tensors(name, "input", ports);
    const std::vector<Tensor> expected = read_tensors(name, "output", body.outputs);
    stage_ = name;
    NamedTensors feeds;
    for (size_t i = 0; i < inputs.size(); ++i) feeds.add(ports[i].name, to(inputs[i], device_));
    const auto [results, drew] = outputs(feeds, 0);
    bool stores_draw = false;
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string& output = body.outputs[i].name;
      // ONNX's own runner allows bfloat16 two steps.
      const double rtol = expected[i].dtype() == DType::bfloat16 ? std::max(rtol_, 0x1p-6) : rtol_;
      const Comparison comparison = compare(results[output], expected[i], {.rtol = rtol, .atol = atol_});
      const bool comparable = comparison.matches() || comparison.differing > 0;
      if (drew && comparable && varies(feeds, output, results[output])) {
        stores_draw = true;
      } else if (!comparison.matches()) {
        failures.push_back(text(name, ": ", in_quotes(output), ": ", comparison.message));
      }
    }
    if (stores_draw) throw Skip("it stores one random draw");
  }

  using Body = onnx::Body;

  fs::path folder_;
  Device device_;
  onnx::ModelLimits limits_;
  double rtol_ = 1e-3;
  double atol_ = 1e-7;
  onnx::Model model_;
  Graph graph_;
  std::string stage_;  // what is being read or run, for the message if it throws
};

}  // namespace

CaseResult run_onnx_test(const std::string& folder, const CaseLimits& limits) {
  const Budget budget(run_limits(limits));
  const NoGrad untracked;
  const Device device = current_device;
  const DefaultDevice host{Device()};
  CaseResult result{folder, onnx_test_name(folder)};
  OnnxTest(to_path(folder), limits, device).run(result);
  return result;
}

}  // namespace subgrad
