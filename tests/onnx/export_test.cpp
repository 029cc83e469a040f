#include <subgrad/onnx/facts.hpp>

#include "../../examples/cnn_model.hpp"
#include "../../examples/transformer_model.hpp"
#include "onnx/models.hpp"
#include "ops/table/samples.hpp"

namespace subgrad::test {
namespace {

using detail::is_among;
using detail::text;

/// A graph of one call, with the feeds for it.
std::pair<Graph, NamedTensors> graph_of(const Call& call, const Tensors& inputs, size_t outputs, bool free_sizes) {
  Graph graph;
  NamedTensors feeds;
  Graph::Step step{call.row.name, {}, {}, call.sample.attrs};
  for (const Tensor& x : inputs) {
    const Shape shape = free_sizes ? Shape::filled(x.shape().size(), any_size) : x.shape();
    step.inputs.push_back(graph.add_input(text("x", feeds.size()), shape, x.dtype()));
    feeds.add(step.inputs.back(), x);
  }
  while (step.outputs.size() < outputs) step.outputs.push_back(text("y", step.outputs.size()));
  graph.add_step(step);
  for (const std::string& name : step.outputs) graph.add_output(name);
  return {graph, feeds};
}

void check_round_trip(const OnnxFolder& folder, const Call& call, const Tensors& inputs, bool free_sizes) {
  Tensors expected;
  try {
    expected = call(inputs);
  } catch (const DTypeError&) {
    return;
  }
  const auto [graph, feeds] = graph_of(call, inputs, expected.size(), free_sizes);
  if (!call.row.exports) {
    CHECK(throws<OnnxUnsupportedError>([&, &graph = graph] { write_onnx(folder.file, graph); }, {call.row.name}));
    return;
  }
  if (free_sizes && (is_among(call.row.name, "cumprod cummin cummax logcumsumexp linear_scan") ||
                     is_among(call.row.name, "cumargmin cumargmax segment_cumsum segment_cummin segment_cummax"))) {
    CHECK(throws<OnnxUnsupportedError>([&, &graph = graph] { write_onnx(folder.file, graph); }, {"free size"}));
    return;
  }
  // Its recursion is written out frame by frame.
  if (free_sizes && call.is("ctc_loss")) {
    CHECK(throws<OnnxUnsupportedError>([&, &graph = graph] { write_onnx(folder.file, graph); }, {"ctc_loss"}));
    return;
  }
  // Which axes go then depends on the feed, and ONNX's checker wants the rank of each output.
  if (free_sizes && call.is("squeeze") && call.sample.attrs.empty()) return;
  const Tensors actual = folder.round_trip(graph).run(feeds).tensors();
  if (!call.row.random) return check_all_close(actual, expected);
  CHECK(actual[0].shape() == expected[0].shape());
  CHECK(actual[0].dtype() == expected[0].dtype());
}

Graph graph_of_step(const char* op, const Attrs& attrs) {
  Graph graph;
  graph.add_output("y", graph.add_step(op, {}, attrs));
  return graph;
}

}  // namespace

TEST_CASE_METHOD(OnnxFolder, "every op of the table keeps its results through ONNX") {
  for_each_call([&](const Call& call) {
    check_round_trip(*this, call, call.inputs(Values::generic, DType::float32), false);
    check_round_trip(*this, call, call.inputs(Values::generic, DType::float64), true);
    if (call.sample.shapes.empty()) return;
    check_round_trip(*this, call, call.inputs(Values::tied, DType::float32), false);
    for (const DType dtype : {DType::boolean, DType::int8, DType::float16, DType::bfloat16}) {
      CAPTURE(dtype);
      check_round_trip(*this, call, call.inputs(is_floating(dtype) ? Values::eighths : Values::small, dtype), false);
    }
  });
}

TEST_CASE_METHOD(OnnxFolder, "CNTK: reduce_min of a constant goes through ONNX and back") {
  const Tensor data = tensor({{{5., 1.}, {20., 2.}}, {{30., 1.}, {40., 2.}}, {{55., 1.}, {60., 2.}}});
  for (const DType dtype : {DType::float16, DType::float32, DType::float64}) {
    const Graph graph = trace([&, x = cast(data, dtype)] { return reduce_min(x, 0, {.keepdims = true}); });
    const Graph loaded = round_trip(graph);
    CHECK(detail::onnx::read_model(file, {}).body.nodes.at(1).op == "ReduceMin");
    CHECK(loaded.inputs().empty());
    CHECK(same(loaded.run()["output"], tensor_of({5, 1, 20, 2}, {1, 2, 2}, dtype)));
  }
}

TEST_CASE_METHOD(OnnxFolder, "the example models keep their outputs, parameters and gradients for any batch") {
  const auto check_model = [&](const Graph& graph, const Tensor& x) {
    const Graph loaded = round_trip(graph);
    REQUIRE(loaded.parameters().names() == graph.parameters().names());
    const auto results = [&](const Graph& model) {
      const Tensor y = model.run({{"x", x}})["output"];
      Tensors all = grad(mean(square(y)), model.parameters().tensors());
      all.push_back(detach(y));
      return all;
    };
    check_all_close(results(loaded), results(graph));
  };
  manual_seed(1);
  const TraceOptions any_batch{.free_axes = {{"x", 0, "batch"}}};
  examples::Cnn cnn;
  cnn.eval();
  check_model(trace(cnn, {{"x", randn({2, 1, 28, 28})}}, any_batch), randn({3, 1, 28, 28}));
  examples::Transformer transformer({.vocabulary = 11, .context = 8, .layers = 2, .heads = 2, .width = 16});
  check_model(trace(transformer, {{"x", randint(0, 11, {2, 8})}}, any_batch), randint(0, 11, {3, 8}));
}

TEST_CASE_METHOD(OnnxFolder, "attributes that come from tensors follow the feeds through ONNX") {
  Graph graph;
  graph.add_input("x", {2, 4});
  graph.add_input("axes", {1}, DType::int64);
  graph.add_input("start", {}, DType::int32);
  graph.add_input("step", {}, DType::int64);
  graph.add_output(graph.add_step({"mean", {"x"}, {"mean"}, {}, {{"axes", "axes"}}}));
  graph.add_output(graph.add_step({"slice", {"x"}, {"part"}, {{"axis", 1}}, {{"start", "start"}, {"step", "step"}}}));
  const Graph loaded = round_trip(graph);
  for (const int start : {-9, -2, 0, 7}) {
    for (const int64_t step : {-2, 1}) {
      const NamedTensors feeds = {
          {"x", randn({2, 4})}, {"axes", tensor({step})}, {"start", tensor(start)}, {"step", tensor(step)}};
      check_all_close(loaded.run(feeds).tensors(), graph.run(feeds).tensors());
    }
  }
}

TEST_CASE_METHOD(OnnxFolder, "einsum drops a named axis that broadcasts, since ONNX would refuse it") {
  const Tensor x = tensor({{{1.F}, {10.F}}}), y = tensor({{1.F, 2.F}, {3.F, 4.F}});
  for (const char* equation : {"...ij,jk->...ik", "...ij,jk"}) {
    CAPTURE(equation);
    const Graph graph = trace([&](const Tensor& left) { return einsum(equation, {left, y}); }, {{"x", x}});
    CHECK(same(round_trip(graph).run({{"x", x}})["output"], tensor({{{4.F, 6.F}, {40.F, 60.F}}})));
    const auto nodes = detail::onnx::read_model(file, {}).body.nodes;
    const auto found = std::ranges::find(nodes, "Einsum", &detail::onnx::NodeDef::op);
    REQUIRE(found != nodes.end());
    CHECK(std::get<std::string>(found->attrs.at("equation")) == "...i,jk->...ik");
  }
}

TEST_CASE_METHOD(OnnxFolder, "exported random ops draw from their distributions") {
  const auto drawn = [&](const Graph& graph) { return cast(round_trip(graph).run()["y"], DType::float64); };
  const auto average = [](const Tensor& x) { return mean(x).item<double>(); };
  manual_seed(3);
  CHECK(std::abs(average(drawn(graph_of_step("rand", {{"shape", Ints{4000}}}))) - 0.5) < 0.03);
  CHECK(std::abs(average(square(drawn(graph_of_step("randn", {{"shape", Ints{4000}}})))) - 1) < 0.1);
  const Tensor integers = drawn(graph_of_step("randint", {{"low", -2}, {"high", 2}, {"shape", Ints{4000}}}));
  for (const int value : {-2, -1, 0, 1}) CHECK(std::abs(average(integers == value) - 0.25) < 0.03);
  CHECK(same(sort(drawn(graph_of_step("randperm", {{"n", 9}}))).values, cast(arange(9), DType::float64)));
  const Tensor weights = tensor({1.F, 0.F, 3.F});
  const Graph choice = trace([&] { return multinomial(weights, 4000, {.replacement = true}); }, {}, {.outputs = {"y"}});
  CHECK(std::abs(average(drawn(choice) == 2) - 0.75) < 0.03);
}

TEST_CASE_METHOD(OnnxFolder, "the steps that ONNX cannot express are listed in one error, and no file is written") {
  Graph graph;
  graph.add_input("x", {any_size});
  graph.add_input("axes", {1}, DType::int64);
  graph.add_output(graph.add_step("grad", {graph.add_step("cummax", {"x"}, {{"axis", 0}}), "x"}));
  graph.add_output(graph.add_step({"reduce_min", {"x"}, {}, {}, {{"axes", "axes"}}}));
  CHECK(throws<OnnxUnsupportedError>([&] { write_onnx(file, graph); },
                                     {"grad", "cummax", "reduce_min", "\"axes\" from a tensor"}));
  CHECK(names().empty());
}

}  // namespace subgrad::test
