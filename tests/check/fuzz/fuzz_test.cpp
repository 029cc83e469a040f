#include <subgrad/check/shrink/shrink.hpp>

#include "check/kernel_engines.hpp"
#include "check/written_cases.hpp"

namespace subgrad::test {
namespace {

using Files = std::set<std::string>;

/// Past one vector of eight, it loses the last element.
KernelEngine lossy_sum() {
  return KernelEngine("lossy", {DType::float32}).add("sum", [](const KernelCall& call) {
    if (call.attrs.has("axes") || call.attrs.has("dtype") || call.attrs.flag("keepdims"))
      throw UnsupportedError("all axes only");
    const Tensor flat = reshape(call.inputs[0], {call.inputs[0].numel()});
    return sum(flat.numel() > 8 ? slice(flat, 0, 0, -1) : flat);
  });
}

/// Right at each step, but it loses a negation whose result is not asked for.
class CarelessCompiler : public SubgradEngine {
 public:
  EngineReply run(const EngineRequest& request) override {
    EngineRequest fused = request;
    for (Graph::Step& step : fused.steps) {
      if (step.op == "neg" && std::ranges::count(request.outputs, step.outputs[0]) == 0) step.op = "clone";
    }
    return SubgradEngine::run(fused);
  }
};

TEST_CASE("a fault is found, shrunk and written once, as a case that fails only on that engine") {
  const ScratchFolder folder;
  KernelEngine engine = lossy_sum();
  const FuzzReport report = fuzz(engine, {.cases = 100, .folder = folder.path("")});
  REQUIRE(report.failed_count() == 1);
  CHECK(report.counts.cases == 100);
  CHECK(folder.names() == Files{"sum-wrong-result.json", "sum-wrong-result.md"});
  const CaseFile file = CaseFile::read(folder.path("sum-wrong-result.json"));
  const Tensor x = read_back(file, 0).inputs.at("x");
  CHECK(x.numel() <= 12);
  CHECK(sum(x != 0).item<int>() == 1);
  CHECK(file.run(0, engine).failed());
  CHECK(file.run(0).passed());
  CHECK(mentions(content_of(folder.path("sum-wrong-result.md")),
                 {"# sum: wrong result", "lossy", "expected: float32[] [1]", "actual:   float32[] [0]"}));

  SECTION("the same seed finds the same, and another run replaces nothing") {
    fuzz(engine, {.cases = 100, .folder = folder.path("")});
    CHECK(folder.names().size() == 2);
    fuzz(engine, {.cases = 100, .seed = 1, .folder = folder.path("")});
    CHECK(folder.names().contains("sum-wrong-result-2.json"));
  }
}

TEST_CASE("a fault that is below the default tolerance is written with one that shows it") {
  const ScratchFolder folder;
  KernelEngine engine("naive", {DType::float32});
  engine.add("log1p", [](const KernelCall& call) { return log(call.inputs[0] + 1); });
  REQUIRE(fuzz(engine, {.cases = 50, .folder = folder.path("")}).failed_count() == 1);
  const CaseFile file = CaseFile::read(folder.path("log1p-wrong-result.json"));
  CHECK(file.run(0, engine).failed());
  CHECK(file.run(0).passed());
}

TEST_CASE("a fault that only a whole program has is found") {
  CarelessCompiler engine;
  const FuzzReport report = fuzz(engine, {.cases = 300, .ops = {"neg", "add"}});
  REQUIRE(report.failed_count() > 0);
  for (const CaseResult& result : report.cases) CHECK(result.failed() == result.name.starts_with("program: wrong"));
}

TEST_CASE("a known failure is not written, and one that does not come up is reported") {
  const ScratchFolder folder;
  KernelEngine engine = lossy_sum();
  const FuzzReport report =
      fuzz(engine, {.cases = 100, .folder = folder.path(""), .known_failures = {"sum: wrong result", "sum: crash"}});
  CHECK_THAT(report, Passes());
  CHECK(mentions(report.summary(), {"1 known failure", "1 no longer fails"}));
  CHECK(folder.names().empty());
}

TEST_CASE("an interrupt keeps what was found, though it is not yet shrunk") {
  const ScratchFolder folder;
  std::atomic<bool> interrupted = false;
  KernelEngine engine("wrong");
  engine.add("exp", [&](const KernelCall& call) {
    interrupted = call.inputs[0].numel() > 0;
    return exp(call.inputs[0]) + 1;
  });
  const FuzzReport report = fuzz(engine, {.folder = folder.path(""), .interrupted = &interrupted});
  CHECK(report.counts.cases < 10);
  CHECK(folder.names().contains("exp-wrong-result.json"));
}

TEST_CASE("an engine that takes nothing ends the search, and does not pass") {
  KernelEngine engine = engine_of("exp", [](const KernelCall&) -> Tensor { throw UnsupportedError("never"); });
  const FuzzReport report = fuzz(engine);
  CHECK_FALSE(report.passed());
  CHECK(report.cases.at(0).skip_reason.ends_with("never"));
  CHECK(throws<ValueError>([&] { fuzz(engine, {.ops = {"log"}}); }, {"lacks the op log"}));
  CHECK(throws<ValueError>([&] { fuzz(engine, {.ops = {"randn"}}); }, {"no one right result"}));
}

TEST_CASE("a case of the user's is shrunk on an engine") {
  const ScratchFolder folder;
  const std::string input =
      folder.write("in.json", R"({"version": 1, "cases": [{"inputs": {"x": {"shape": [40], "data": 0.3}},
      "steps": [{"op": "sum", "inputs": ["x"], "outputs": ["y"]}, {"op": "sum", "inputs": ["y"], "outputs": ["z"]}], "expected": {"z": 12}}]})");
  KernelEngine engine = lossy_sum();
  const auto report =
      detail::shrink_file(input, folder.path("out.json"), detail::engine_test(engine, {}), {.simplifies = true});
  REQUIRE(report);
  CHECK(report->after.steps == 1);
  CHECK(report->after.elements == 9);
}

}  // namespace
}  // namespace subgrad::test
