// What the names in a model stand for: inputs with initializers, axes, and the values of branches.

#include "onnx/models.hpp"

namespace subgrad::test {
namespace {

using detail::onnx::Body;
using Names = std::vector<std::string>;

/// An If that gives the value `result` of a branch, or the outer `x` if its condition is false.
NodeDef if_node(const char* condition, const char* output, const char* result, std::vector<NodeDef> nodes,
                NamedTensors initializers = {}) {
  const Body taken{{}, {{result, unknown_rank, DType::float32}}, std::move(initializers), std::move(nodes)};
  const Body other{{}, {{"x", unknown_rank, DType::float32}}, {}, {}};
  return {"If",
          {condition},
          {output},
          {{"then_branch", std::make_shared<const Body>(taken)}, {"else_branch", std::make_shared<const Body>(other)}}};
}

Graph with_branches(std::vector<NodeDef> nodes, NamedTensors initializers = {}) {
  initializers.add("yes", tensor(true));
  return detail::onnx::import_model(
      model_of(17, {{"x", {}, DType::float32}}, std::move(nodes), std::move(initializers)), {});
}

float result_for_1(const Graph& graph) { return graph.run({{"x", tensor(1.F)}})["y"].item<float>(); }

TEST_CASE_METHOD(OnnxFolder, "an initializer that is an input may be fed, and is trained if it is not") {
  const Graph graph = imported(
      model_of(17, {{"x", {2}, DType::float32}, {"w", {any_size}, DType::float32}, {"shape", {2}, DType::int64}},
               {{"Mul", {"x", "w"}, {"product"}}, {"Reshape", {"product", "shape"}, {"y"}}},
               {{"w", tensor({2.F, 3.F})}, {"shape", tensor({int64_t{1}, int64_t{2}})}}));
  REQUIRE(graph.inputs().size() == 1);
  const Tensor x = tensor({1.F, 10.F});
  CHECK(same(graph.run({{"x", x}, {"w", tensor({5.F})}, {"shape", tensor({int64_t{2}, int64_t{1}})}})["y"],
             tensor({5.F, 50.F}, {2, 1})));
  const Tensor y = graph.run({{"x", x}})["y"];
  CHECK(same(y, tensor({2.F, 30.F}, {1, 2})));
  sum(y).backward();
  CHECK(same(graph.parameters()["w"].grad(), x));
  CHECK(same(round_trip(graph).run({{"x", x}, {"w", x}})["y"], tensor({1.F, 100.F}, {1, 2})));
}

TEST_CASE("an input whose initializer the import needs keeps that value, and the others may still be fed") {
  Model model = model_of(
      17,
      {{"x", {}, DType::float32}, {"low", {}, DType::float32}, {"yes", {}, DType::boolean}, {"w", {}, DType::float32}},
      {if_node("yes", "y", "b", {{"Mul", {"x", "w"}, {"a"}}, {"Clip", {"a", "low"}, {"b"}}})},
      {{"low", tensor(0.F)}, {"yes", tensor(true)}, {"w", tensor(2.F)}});
  const Tensor x = tensor(1.F);
  CHECK(detail::onnx::import_model(model, {}).run({{"x", x}, {"yes", tensor(false)}})["y"].item<float>() == 1);
  // Now only the stored condition avoids an op that we lack.
  model.body.nodes[0].attrs["else_branch"] =
      std::make_shared<const Body>(Body{{}, {{"z", unknown_rank, DType::float32}}, {}, {{"Missing", {"x"}, {"z"}}}});
  const Graph graph = detail::onnx::import_model(model, {});
  CHECK(result_for_1(graph) == 2);
  CHECK(graph.run({{"x", x}, {"w", tensor(3.F)}})["y"].item<float>() == 3);
  CHECK(graph.run({{"x", x}, {"low", tensor(7.F)}})["y"].item<float>() == 7);
  CHECK(throws<ValueError>([&] { graph.run({{"x", x}, {"yes", tensor(false)}}); }, {"\"yes\"", "cannot be fed"}));
}

TEST_CASE_METHOD(OnnxFolder, "a name that means an unknown size does not tie axes") {
  const auto run = [&](const char* name) {
    return imported(model_of(17, {{"x", {name, name}, DType::float32}}, {{"Relu", {"x"}, {"y"}}}))
        .run({{"x", ones({2, 3})}})["y"];
  };
  for (const char* name : {"-1", "?", "", "*", "None", "unknown"}) CHECK(same(run(name), ones({2, 3})));
  for (const char* name : {"n", "unk__1", "\xE6\x89\xB9"})
    CHECK(throws<ShapeError>([&] { run(name); }, {"has size 3"}));
}

TEST_CASE("each branch has its own names") {
  const Graph graph = with_branches({if_node("yes", "a", "t", {{"Mul", {"x", "w"}, {"t"}}}, {{"w", tensor(2.F)}}),
                                     if_node("yes", "t", "u", {{"Add", {"a", "w"}, {"u"}}}, {{"w", tensor(5.F)}}),
                                     if_node("yes", "b", "w_1", {}, {{"w_1", tensor(3.F)}}),
                                     if_node("yes", "c", "y", {}, {{"y", tensor(100.F)}}),
                                     {"Sum", {"t", "b", "c"}, {"y"}}});
  CHECK(result_for_1(graph) == 110);
  REQUIRE(graph.parameters().size() == 4);
  CHECK(graph.parameters()["w"].item<float>() == 2);
}

TEST_CASE("an initializer of a branch hides an outer name until the branch ends") {
  const NodeDef inner = if_node("yes", "a", "t", {{"Mul", {"x", "w"}, {"t"}}}, {{"w", tensor(2.F)}});
  const Graph graph = with_branches(
      {if_node("yes", "c", "b", {inner, {"Add", {"a", "w"}, {"b"}}}, {{"w", tensor(3.F)}}), {"Pow", {"c", "w"}, {"y"}}},
      {{"w", tensor(1.F)}});
  CHECK(result_for_1(graph) == 5);
  // The outer one is only an exponent, so it is not trained.
  CHECK(graph.parameters().names() == Names{"w_1", "w_2"});
  CHECK(throws<IoError>(
      [] {
        with_branches({if_node("yes", "y", "x", {{"Relu", {"x"}, {"x"}}})});
      },
      {"defined twice"}));
  CHECK(throws<IoError>([&] { with_branches({inner, {"Relu", {"t"}, {"y"}}}); }, {"\"t\" is not defined"}));
}

}  // namespace
}  // namespace subgrad::test
