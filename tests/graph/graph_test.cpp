#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <sstream>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// Notes each op, and whether the results of those before it are still in memory.
struct Witness final : detail::Observer {
  void on_call(const detail::OpCall& call) override {
    ops.emplace_back(call.name);
    most_alive = std::max(most_alive, std::ranges::count_if(results, [](const auto& held) { return !held->unique(); }));
    results.push_back(detail::body_of(call.outputs[0]).storage);
  }

  std::vector<std::string> ops;
  std::vector<detail::Ref<detail::Storage>> results;
  std::ptrdiff_t most_alive = 0;
};

TEST_CASE("as in Paddle, minimum of [10, 15] with [15] at axis 1 is fed and fetched by name") {
  Graph graph;
  graph.add_input("x", {10, 15});
  graph.add_input("y", {15});
  graph.add_step({.op = "minimum", .inputs = {"x", "y"}, .outputs = {"z"}, .attrs = {{"axis", 1}}});

  Draw draw(1);
  const Tensor x = variable(draw.tensor({10, 15}, DType::float32, Fill::noise));
  const Tensor y = variable(draw.tensor({15}, DType::float32, Fill::noise));
  const Tensor z = graph.run({{"x", x}, {"y", y}}, {"z"})["z"];
  sum(z).backward();

  const Reals xs = values_of(x);
  const Reals ys = values_of(y);
  Reals least(150);
  Reals x_wins(150);
  Reals y_wins(15);
  for (size_t i = 0; i < 150; ++i) {
    least[i] = std::min(xs[i], ys[i % 15]);
    ++(xs[i] < ys[i % 15] ? x_wins[i] : y_wins[i % 15]);
  }
  CHECK(same(z, tensor_of(least, {10, 15}, DType::float32)));
  CHECK(same(x.grad(), tensor_of(x_wins, {10, 15}, DType::float32)));
  CHECK(same(y.grad(), tensor_of(y_wins, {15}, DType::float32)));
}

TEST_CASE("as in OpenVINO, reduce_max takes an input of unknown rank") {
  const DType dtype = GENERATE(DType::float32, DType::int32, DType::int8);
  const bool keep = GENERATE(false, true);
  Graph graph;
  graph.add_input("x", unknown_rank, dtype);
  graph.add_output("y", graph.add_step("reduce_max", {"x"}, {{"axes", {1}}, {"keepdims", keep}}));
  const auto run = [&](const Shape& shape) {
    return graph.run({{"x", tensor_of({1, -2, 3, 4, -5, -6}, shape, dtype)}})["y"];
  };

  CHECK(same(run({3, 2}), tensor_of({1, 4, -5}, keep ? Shape{3, 1} : Shape{3}, dtype)));
  CHECK(same(run({1, 3, 2}), tensor_of({3, 4}, keep ? Shape{1, 1, 2} : Shape{1, 2}, dtype)));
  CHECK(throws<AxisError>([&] { run({6}); }, {"reduce_max", "axis 1", "step 0"}));
}

TEST_CASE("as in ONE, a mean node runs over axes {0, 1} and {1, 2} of [1, 2, 2]") {
  Graph graph;
  graph.add_input("x", {1, 2, 2});
  graph.add_output("leading", graph.add_step("mean", {"x"}, {{"axes", {0, 1}}}));
  graph.add_output("trailing", graph.add_step("mean", {"x"}, {{"axes", {1, 2}}, {"keepdims", true}}));
  const Tensor x = variable(tensor({5.F, 6.F, 7.F, 8.F}, {1, 2, 2}));
  const NamedTensors means = graph.run({{"x", x}});
  CHECK(means.names() == std::vector<std::string>{"leading", "trailing"});
  CHECK(same(means["leading"], tensor({6.F, 7.F})));
  CHECK(same(means["trailing"], tensor({6.5F}, {1, 1, 1})));
  CHECK(same(grad(means["trailing"], {x})[0], full({1, 2, 2}, 0.25)));
}

TEST_CASE("a feed that is missing or does not fit is an error that names it") {
  Graph graph;
  graph.add_input("images", {"batch", any_size, 2});
  graph.add_input("weights", {"batch"});
  graph.add_output("y", graph.add_step("mul", {graph.add_step("sum", {"images"}, {{"axes", {1, 2}}}), "weights"}));
  const auto run = [&](const Tensor& images) { return graph.run({{"images", images}, {"weights", ones({3})}})["y"]; };

  CHECK(same(run(ones({3, 5, 2})), full({3}, 10)));
  CHECK(same(run(ones({3, 0, 2})), zeros({3})));
  CHECK(throws<ShapeError>([&] { run(ones({3, 5, 4})); }, {"images", "[batch, ?, 2]", "[3, 5, 4]"}));
  CHECK(throws<ShapeError>([&] { run(ones({3, 5})); }, {"images", "[3, 5]"}));
  CHECK(throws<ShapeError>([&] { run(ones({1, 5, 2})); }, {"batch", "images", "weights"}));
  CHECK(throws<DTypeError>([&] { run(ones({3, 5, 2}, DType::int8)); }, {"images", "float32", "int8"}));
  CHECK(throws<ValueError>([&] { graph.run(); }, {"images", "weights"}));
  CHECK(throws<ValueError>([&] { graph.run({{"image", ones({1})}}); }, {"\"image\"", "\"images\""}));
  CHECK(throws<ValueError>([&] { graph.run({}, {"weigths"}); }, {"weigths", "weights"}));
  CHECK(throws<ValueError>([] { Graph().run(); }, {"no outputs"}));
}

TEST_CASE("only what is fetched runs, and a value is freed after its last use") {
  Graph graph;
  std::string last = graph.add_input("x", {4});
  graph.add_output(graph.add_step("exp", {graph.add_input("unfed", {})}));
  for (int i = 0; i < 6; ++i) last = graph.add_step("add", {last, last});
  Witness witness;
  const Tensor y = graph.run({{"x", tensor({1.F, 2.F, 3.F, 4.F})}}, {last})[last];
  CHECK(witness.ops == std::vector<std::string>(6, "add"));
  CHECK(witness.most_alive == 1);
  CHECK(same(y, tensor({64.F, 128.F, 192.F, 256.F})));
}

TEST_CASE("gradients reach parameters and not constants, and a graph needs no inputs") {
  const Tensor c = variable(tensor({2.F, 3.F}));
  Graph graph;
  graph.add_output("y", graph.add_step("mul", {graph.add_constant("c", c), graph.add_parameter("w", ones({2}))}));
  sum(graph.run()["y"]).backward();
  CHECK(same(graph.parameters()["w"].grad(), tensor({2.F, 3.F})));
  CHECK(!c.has_grad());
}

TEST_CASE("a grad step works on untracked feeds, and counts only its own input") {
  Graph graph;
  graph.add_step({"mul", {graph.add_input("a", {}), graph.add_input("b", {})}, {"y"}});
  graph.add_output("slope", graph.add_step("grad", {"y", "a"}));
  const Tensor x = variable(tensor(3.F));
  const Tensor slope = graph.run({{"a", x}, {"b", x}})["slope"];
  CHECK(same(slope, tensor(3.F)));
  CHECK(same(grad(slope, {x})[0], tensor(1.F)));

  const NoGrad untracked;
  const Tensor plain = graph.run({{"a", tensor(2.F)}, {"b", tensor(5.F)}})["slope"];
  CHECK(same(plain, tensor(5.F)));
  CHECK(!plain.requires_grad());
}

TEST_CASE("a bad addition is refused, and leaves the graph as it was") {
  Graph graph;
  graph.add_output(graph.add_input("x", {2}));
  const auto refuses = [&](const Graph::Step& step, Phrases phrases) {
    return throws<ValueError>([&] { graph.add_step(step); }, phrases);
  };
  CHECK(refuses({"reduce_mni", {"x"}, {"y"}}, {"reduce_min"}));
  CHECK(refuses({"neg", {"y"}, {"y"}}, {"neg", "no value named \"y\""}));
  CHECK(refuses({"neg", {"x"}, {"x"}}, {"taken"}));
  CHECK(refuses({"neg", {""}, {"y"}}, {"left out"}));
  CHECK(refuses({"neg", {"x", "x"}, {"y"}}, {"1 input"}));
  CHECK(refuses({"neg", {"x"}, {"y", "z"}}, {"2 outputs"}));
  CHECK(refuses({"sort", {"x"}, {"y", "y"}}, {"two results"}));
  CHECK(refuses({"reshape", {"x"}, {"y"}}, {"shape", "required"}));
  CHECK(refuses({"sum", {"x"}, {"y"}, {{"axis", 0}}}, {"no attribute \"axis\""}));
  CHECK(refuses({"sum", {"x"}, {"y"}, {{"axes", 0}}, {{"axes", "x"}}}, {"twice"}));
  CHECK(refuses({"cast", {"x"}, {"y"}, {}, {{"dtype", "x"}}}, {"word"}));
  CHECK(throws<ShapeError>([&] { graph.add_input("y", {-2}); }, {"[-2]"}));
  CHECK(throws<DTypeError>([&] { graph.add_parameter("y", tensor(1)); }, {"floating"}));
  CHECK(throws<ValueError>([&] { graph.add_output("x"); }, {"already"}));
  CHECK(!graph.contains("y"));
  CHECK(graph.steps().empty());
  CHECK(graph.outputs().size() == 1);
}

TEST_CASE("a graph is listed and drawn, and its names stay text") {
  Graph graph;
  graph.add_input("a\"\n", {"n", any_size});
  graph.add_constant("axes", tensor({0}));
  graph.add_step({"sum", {"a\"\n"}, {"s"}, {{"keepdims", true}}, {{"axes", "axes"}}});
  graph.add_output("y", "s");
  std::ostringstream listing;
  listing << graph;
  CHECK(listing.str() ==
        "input a\"\\x0a: float32[n, ?]\n"
        "constant axes: int32[1]\n"
        "s = sum(a\"\\x0a, keepdims=true, axes from axes)\n"
        "output y = s\n");
  CHECK(mentions(to_dot(graph),
                 {R"(n1 [label="a\"\\x0a\nfloat32[n, ?]")", R"(n2 -> n3 [label="axes", style=dashed])", "n3 -> n4"}));
}

TEST_CASE("a drawing stays within what Graphviz reads: UTF-8, and strings of at most 16 KiB") {
  Graph graph;
  graph.add_input("caf\xE9 caf\u00e9", {});
  graph.add_input(std::string(999, 'w') + "\u00e9" + std::string(20000, 'w'), {});
  CHECK(mentions(to_dot(graph), {"caf\\\\xe9 caf\u00e9", "w\u00e9...\\nfloat32"}));
}

}  // namespace
}  // namespace subgrad::test
