// Graphs and cases on a device.

#include <subgrad/core/base/fail.hpp>

#include "core/kernels/gpu/support.hpp"
#include "support/scratch_folder.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("a graph with a free axis is traced and run on a device", "[device]") {
  const Tensor x = on_device(ones({2, 2, 2}));
  const Tensor scale = on_device(ones({4}));
  const Graph graph =
      trace([&](const Tensor& v) { return Flatten()(v) * scale; }, {{"x", x}}, {.free_axes = {{"x", 0}}});
  CHECK(same(back(graph.run({{"x", on_device(ones({3, 2, 2}))}}).begin()->second), ones({3, 4})));
  CHECK(throws<DeviceError>([&] { graph.run({{"x", ones({3, 2, 2})}}); }, {"two devices", "in step"}));
}

/// reshape(x, [rows, -1]) * weight + arange(rows), where rows is taken from the shape of x.
Graph graph_with_sizes() {
  Graph graph;
  graph.add_input("x", {any_size, 2, 2});
  graph.add_parameter("weight", tensor({1.F, 2.F, 3.F, 4.F}));
  graph.add_constant("rest", tensor({int64_t{-1}}));
  graph.add_step({"shape", {"x"}, {"sizes"}});
  graph.add_step({"slice", {"sizes"}, {"rows"}, {{"axis", 0}, {"start", 0}, {"stop", 1}}});
  graph.add_step({"concat", {"rows", "rest"}, {"flat"}});
  graph.add_step({"reshape", {"x"}, {"matrix"}, {}, {{"shape", "flat"}}});
  graph.add_step({"arange", {}, {"places"}, {}, {{"stop", "rows"}}});
  const std::string column = graph.add_step("unsqueeze", {graph.add_step("add", {"places", "rows"})}, {{"axis", 1}});
  graph.add_output("y", graph.add_step("add", {graph.add_step("mul", {"matrix", "weight"}), column}));
  graph.add_output("flat");
  return graph;
}

TEST_CASE("a graph that was moved to a device runs and trains there, and waits for no shape", "[device]") {
  const Graph original = graph_with_sizes();
  const Graph graph = to(original, device());
  NamedTensors results;
  CHECK(activity_of([&] { results = graph.run({{"x", on_device(ones({2, 2, 2}))}}); }).downloads == 0);
  CHECK(same(back(results["y"]), tensor({{3.F, 4.F, 5.F, 6.F}, {4.F, 5.F, 6.F, 7.F}})));
  CHECK(same(back(results["flat"]), tensor({int64_t{2}, int64_t{-1}})));
  sum(results["y"]).backward();
  CHECK(same(back(graph.parameters()["weight"].grad()), full({4}, 2, DType::float32)));
  CHECK_FALSE(original.parameters()["weight"].has_grad());
}

TEST_CASE("a graph on the CPU runs there, whatever the default device", "[device]") {
  const Graph graph = graph_with_sizes();
  const Tensor x = ones({1, 2, 2});
  const DefaultDevice guard(device());
  CHECK(graph.run({{"x", x}})["y"].device().is_cpu());
  CHECK(to(graph, "cpu").run({{"x", x}})["y"].device().is_cpu());
}

TEST_CASE("a traced function may move its input or a table to the device", "[device]") {
  const Tensor table = tensor({1.F, 2.F});
  const Tensor scale = on_device(tensor({3.F, 4.F}));
  const Tensor x = ones({2});
  const auto f = [&](const Tensor& v) { return (to(v, device()) + to(table, device())) * scale; };
  const Graph graph = trace(f, {{"x", x}});
  CHECK(same(back(graph.run({{"x", x}}).begin()->second), tensor({6.F, 12.F})));
}

TEST_CASE("a graph has the same files wherever it is saved", "[device]") {
  const ScratchFolder here;
  const ScratchFolder there;
  write_graph(here.path("model.json"), graph_with_sizes());
  write_graph(there.path("model.json"), to(graph_with_sizes(), device()));
  REQUIRE(there.names() == here.names());
  for (const std::string& name : here.names()) CHECK(content_of(there.path(name)) == content_of(here.path(name)));
  const Graph returned = to(to(read_graph(there.path("model.json")), device()), "cpu");
  CHECK(sum(returned.run({{"x", ones({1, 2, 2})}})["y"]).item<float>() == 14);
}

TEST_CASE("a step that was recorded on a device replays there and on the CPU", "[device]") {
  const ScratchFolder folder;
  {
    const Linear layer = to(Linear(3, 2), device());
    const CaseRecorder recorder;
    sum(reduce_max(dropout(layer(to(randn({4, 3}), device())), 0.5), 1)).backward();
    CHECK(recorder.cuts().empty());
    recorder.write(folder.path("step.json"));
  }
  for (const Device on : {device(), Device()}) {
    const ReplayReport report = replay({folder.path("step.json")}, {.device = on});
    CHECK(report.summary() == "1 passed, 0 failed");
  }
}

TEST_CASE("the limits on a case count a device's memory and work", "[device]") {
  const ScratchFolder folder;
  const std::string path = folder.write("sort.json", R"({"version": 1, "cases": [{"name": "long", "inputs": {},
      "steps": [{"op": "ones", "attrs": {"shape": [1000]}, "outputs": ["x"]},
                {"op": "sort", "inputs": ["x"], "outputs": ["sorted", "order"]},
                {"op": "sum", "inputs": ["order"], "outputs": ["y"]}], "expected": {"y": 499500}}]})");
  const auto outcome = [&](const CaseLimits& limits) {
    return detail::text(replay({path}, {.limits = limits, .device = device()}));
  };
  CHECK(outcome({}) == "1 passed, 0 failed");
  // The tensors take 16,008 bytes.
  CHECK(mentions(outcome({.case_bytes = 24'000}), {"scratch memory", "case_bytes"}));
  CHECK(mentions(outcome({.work = 10'000}), {"CaseLimits::work"}));
}

}  // namespace
}  // namespace subgrad::test
