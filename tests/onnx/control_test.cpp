// Branches, recurrent layers and a model's own functions. PyTorch exported `branch_on_size` and `gru_of_free_length` in
// the folder models/, `functions` was built with ONNX's helpers, and ONNX Runtime gave the outputs of all three.

#include <subgrad/catch2.hpp>

#include "core/kernels/gpu/support.hpp"
#include "onnx/models.hpp"

namespace subgrad::test {
namespace {

using detail::onnx::Body;
using detail::onnx::import_model;

const std::string models = SUBGRAD_TESTS_DIR "/onnx/models/";

std::shared_ptr<const Body> branch(const char* result, std::vector<NodeDef> nodes = {}) {
  return std::make_shared<const Body>(Body{{}, {{result, unknown_rank, DType::float32}}, {}, std::move(nodes)});
}

Model branching(std::shared_ptr<const Body> taken, std::shared_ptr<const Body> other) {
  return model_of(17, {{"x", {any_size}, DType::float32}, {"c", unknown_rank, DType::boolean}},
                  {{"If", {"c"}, {"y"}, {{"then_branch", std::move(taken)}, {"else_branch", std::move(other)}}}},
                  {{"w", tensor(3.F)}, {"five", tensor(int64_t{5})}});
}

void check_models(Device on) {
  const DefaultDevice guard(on);
  const ReplayReport report = replay({models}, {.onnx = run_onnx_test});
  CHECK(report.cases.size() == 3);
  for (const CaseResult& result : report.cases) {
    CAPTURE(result);
    CHECK(result.passed());
  }
}

TEST_CASE("models that branch, recur or call functions give ONNX Runtime's results") { check_models(Device()); }
TEST_CASE("those models do so on a device", "[.][control_on_device]") { check_models(device()); }

TEST_CASE_METHOD(OnnxFolder, "only the branch that is taken runs and gets a gradient, also after a graph file") {
  const Model model =
      branching(branch("a", {{"Gather", {"x", "five"}, {"a"}}}), branch("b", {{"Mul", {"x", "w"}, {"b"}}}));
  write_graph(path("model.json"), import_model(model, {}));
  const Graph graph = read_graph(path("model.json"));
  const auto run = [&](const Tensor& x, const Tensor& c) { return graph.run({{"x", x}, {"c", c}})["y"]; };
  CHECK(same(run(cast(arange(6), DType::float32), tensor(true)), tensor(5.F)));
  const Tensor y = run(ones({2}), tensor({false}));
  CHECK(same(detach(y), tensor({3.F, 3.F})));
  CHECK(same(grad(sum(y), graph.parameters().tensors())[0], tensor(2.F)));
  CHECK(throws<ValueError>([&] { run(ones({2}), tensor(true)); }, {"index 5"}));
  CHECK(throws<ShapeError>([&] { run(ones({2}), tensor({true, true})); }, {"if", "one element", "in step"}));
  CHECK(throws<OnnxUnsupportedError>([&] { write_onnx(file, graph); }, {"op \"if\""}));
}

TEST_CASE("a long chain of branches needs no deep stack") {
  Graph graph;
  std::string last = graph.add_input("x", {});
  graph.add_input("c", {}, DType::boolean);
  for (int i = 0; i < 50000; ++i) last = graph.add_step("if", {"c", last, "x"});
  CHECK(same(graph.run({{"x", tensor(2.F)}, {"c", tensor(true)}}, {last})[last], tensor(2.F)));
}

TEST_CASE("a refusal lists what is missing inside branches and loops") {
  const NodeDef loop{"Loop", {"", "c"}, {"b"}, {{"body", branch("d", {{"Third", {"x"}, {"d"}}})}}};
  Model model = branching(branch("a", {{"First", {"x"}, {"a"}}}), branch("b", {loop}));
  CHECK(throws<OnnxUnsupportedError>([&] { import_model(model, {}); }, {"\"First\"", "\"Loop\"", "\"Third\""}));
  model.body.nodes[0].inputs = {"unknown"};
  model.body.nodes.insert(model.body.nodes.begin(), {"Second", {"x"}, {"unknown"}});
  CHECK(throws<OnnxUnsupportedError>([&] { import_model(model, {}); }, {"\"First\"", "\"Second\"", "\"Third\""}));
  CHECK(throws<IoError>([&] { import_model(branching(branch("x"), branch("five")), {}); }, {"float32 in one branch"}));
}

TEST_CASE_METHOD(OnnxFolder, "a recurrent layer of free length trains, and takes no positions at all") {
  write_graph(path("model.json"), read_onnx(models + "gru_of_free_length/model.onnx"));
  const Graph graph = read_graph(path("model.json"));
  const auto run = [&](const Tensor& x) { return graph.run({{"x0", x}}).tensors(); };
  const Tensor sequences = variable(randn({2, 4, 2}));
  const Tensor direction = randn({2, 4, 2});
  const auto loss = [&](double step) { return sum(run(sequences + direction * step)[0]); };
  CHECK(same(sum(grad(loss(0), {sequences})[0] * direction), about(detach(loss(0.01) - loss(-0.01)) / 0.02, 1e-2)));
  REQUIRE(graph.parameters().size() == 3);
  for (const Tensor& gradient : grad(loss(0), graph.parameters().tensors())) CHECK(any(gradient != 0).item<bool>());

  const auto rnn = [](Dim length) {
    return import_model(
        model_of(17, {{"x", {length, "batch", 1}, DType::float32}}, {{"RNN", {"x", "w", "w", "", "", "h"}, {"", "y"}}},
                 {{"w", ones({1, 1, 1})}, {"h", ones({1, 2, 1})}}),
        {});
  };
  CHECK(same(detach(rnn("length").run({{"x", ones({0, 2, 1})}})["y"]), ones({1, 2, 1})));
  CHECK(throws<ShapeError>([&] { rnn(3).run({{"x", ones({3, 4, 1})}}); }, {"recurrent", "[3, 4, 1]", "[2, 1]"}));
  const Tensor x = randn({3, 2, 1});
  CHECK_THAT(round_trip(rnn(3)).run({{"x", x}})["y"], CloseTo(rnn("length").run({{"x", x}})["y"]));
  CHECK(throws<OnnxUnsupportedError>([&] { write_onnx(file, rnn("length")); }, {"op \"recurrent\""}));
}

TEST_CASE("an initializer that only a function computes with is trained") {
  CHECK(read_onnx(models + "functions/model.onnx").parameters().names() == std::vector<std::string>{"w"});
}

TEST_CASE("functions that cannot be written out are refused") {
  Model model = model_of(17, {{"x", {}, DType::float32}}, {{"f0", {"x"}, {"y"}}});
  const auto refused = [&](Phrases phrases) {
    return throws<IoError>([&] { import_model(model, detail::onnx::model_limits({.values = 1000})); }, phrases);
  };
  const auto nest = [&](int depth, bool twice) {
    model.functions = {{detail::text("f", depth), {{"a"}, {"a"}, {}}}};
    for (int i = 0; i < depth; ++i) {
      const std::string next = detail::text("f", i + 1);
      model.functions[detail::text("f", i)] = {
          {"a"}, {"c"}, {{next, {"a"}, {"b"}}, {twice ? next : "Neg", {"b"}, {"c"}}}};
    }
  };
  nest(3, false);
  CHECK(same(import_model(model, {}).run({{"x", tensor(2.F)}})["y"], tensor(-2.F)));
  nest(60, true);
  CHECK(refused({"written out", "limit of 1000 values"}));
  nest(300, false);
  CHECK(refused({"nesting", "200 levels"}));
  model.functions = {{"f0", {{"a"}, {"b"}, {{"f0", {"a"}, {"b"}}}}}};
  CHECK(refused({"\"f0\" calls itself"}));
  model.functions = {{"f0", {{}, {"b"}, {}}}};
  CHECK(refused({"\"f0\" has 0 inputs"}));
  model.functions = {{"f0", {{"a"}, {"b"}, {{"Missing", {"a"}, {"b"}}}}}};
  CHECK(refused({"op \"Missing\""}));
}

}  // namespace
}  // namespace subgrad::test
