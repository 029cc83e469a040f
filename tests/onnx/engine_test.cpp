#include <subgrad/onnx.hpp>

#include "check/kernel_engines.hpp"
#include "support/scratch_folder.hpp"

namespace subgrad::test {
namespace {

/// Stands for a runtime that is wrong, and for an export that may be.
class BehindTranslation : public KernelEngine {
 public:
  explicit BehindTranslation(Engine& control) : control_(control) {
    add("exp", [](const KernelCall& call) { return call.inputs[0]; });
  }
  Engine* control() override { return &control_; }

 private:
  Engine& control_;
};

TEST_CASE("the cases pass as ONNX test folders, with the values that they state") {
  const ScratchFolder folder;
  const ReplayReport written = write_onnx_tests({SUBGRAD_TESTS_DIR "/cases/core"}, folder.path("tests"));
  CHECK_THAT(written, Passes());
  CHECK(written.passed_count() > 300);
  const ReplayReport report = replay({folder.path("tests")}, {.onnx = run_onnx_test});
  CHECK_THAT(report, Passes());
  CHECK(report.passed_count() == written.passed_count());
  CHECK(throws<IoError>([&] { write_onnx_tests({SUBGRAD_TESTS_DIR "/cases"}, folder.path("tests")); }, {"not empty"}));
}

TEST_CASE("a test folder keeps a wrong expectation, and its name stays inside the folder") {
  const ScratchFolder folder;
  const std::string test = R"({"name": "../Exp <1>", "inputs": {"output0": 0}, "expected": {"y": 2},
                               "steps": [{"op": "exp", "inputs": ["output0"], "outputs": ["y"]}]})";
  const std::string file = folder.write("cases.json", R"({"version": 1, "cases": [)" + test + "," + test + "]}");
  CHECK(write_onnx_tests({file}, folder.path("tests")).passed_count() == 2);
  for (const char* name : {"tests/test__exp_1", "tests/test__exp_1_2"})
    CHECK(fails_with(run_onnx_test(folder.path(name)), {"is 1, expected 2"}));
}

TEST_CASE("an engine is not blamed for what our own import of the model gets wrong too") {
  const CaseFile file = case_of("exp", {ones({2})});
  const std::shared_ptr<OnnxTranslator> right = onnx_translator();
  BehindTranslation runtime(*right);
  CHECK(file.run(0, runtime).failed());
  KernelEngine wrong = engine_of("exp", own_kernel("neg"));
  BehindTranslation innocent(wrong);
  CHECK(mentions(file.run(0, innocent).skip_reason, {"subgrad is wrong on the same"}));
}

TEST_CASE("exports keep their values at the ends of the range") {
  const std::shared_ptr<OnnxTranslator> imported = onnx_translator();
  const Tensor x = tensor({INT64_MAX, INT64_MIN + 1, int64_t{7}, int64_t{-6}});
  const Tensor y = tensor({INT64_MIN + 5, INT64_MAX - 5, int64_t{-2}, int64_t{3}});
  const EngineRequest request{{{"x", x}, {"y", y}}, {{"floor_divide", {"x", "y"}, {"z"}}}, {"z"}};
  CHECK(same(imported->run(request).outputs["z"], tensor<int64_t>({-2, -2, -4, -2})));

  const EngineRequest scan{
      {{"a", tensor({NAN})}}, {{"ones_like", {"a"}, {"b"}}, {"linear_scan", {"a", "b"}, {"h"}, {{"axis", 0}}}}, {"h"}};
  CHECK(same(imported->run(scan).outputs["h"], tensor({NAN})));

  // Clip would take a bound that is left out for the largest finite number.
  const float infinity = INFINITY;
  const std::string model = imported->model({{{"x", ones({1})}}, {{"clamp", {"x"}, {"y"}, {{"min", 0}}}}, {"y"}});
  CHECK(model.find(std::string(reinterpret_cast<const char*>(&infinity), sizeof(infinity))) != std::string::npos);
}

TEST_CASE("the fuzzer finds no fault in the export and the import together") {
  CHECK_THAT(fuzz(*onnx_translator(), {.cases = 3000}), Passes());
}

}  // namespace
}  // namespace subgrad::test
