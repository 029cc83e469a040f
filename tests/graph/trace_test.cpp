#include <subgrad/core/tensor_access.hpp>

#include "ops/table/samples.hpp"

namespace subgrad::test {
namespace {

/// Whether tracing `f` on a vector named "x" is refused.
Verdict trace_refuses(detail::FunctionRef<Tensor(const Tensor&)> f, Phrases phrases) {
  return throws<ValueError>([&] { trace(f, {{"x", tensor({1.F, 2.F})}}); }, phrases);
}

Tensor output_for(const Graph& graph, const Tensor& x) { return graph.run({{"x", x}})["output"]; }

TEST_CASE("each op is traced as one step, which repeats it on other values") {
  for_each_call([](const Call& call) {
    const auto named = [](const Tensors& inputs) {
      NamedTensors feeds;
      for (const Tensor& x : inputs) feeds.add("input" + std::to_string(feeds.size()), x);
      return feeds;
    };
    const Graph graph = trace(call, named(call.inputs(Values::generic, DType::float32)));
    REQUIRE(graph.steps().size() == 1);
    CHECK(graph.steps()[0].op == call.row.name);
    CHECK(graph.constants().empty());
    const Tensors others = call.inputs(Values::generic, DType::float32);
    const Tensors expected = call(others);
    manual_seed(1);
    const Tensors actual = graph.run(named(others)).tensors();
    REQUIRE(actual.size() == expected.size());
    for (size_t i = 0; i < actual.size(); ++i) CHECK(same(actual[i], expected[i]));
  });
}

TEST_CASE("a traced function has named inputs and outputs, and only the steps that they need") {
  const Tensor example = tensor({1.F, 2.F});
  const auto f = [&](const Tensor& a, const Tensor& b) {
    exp(a);
    return Tensors{mean(a - 2 * b + example), a};
  };
  const Graph graph = trace(f, {{"a", example}, {"b", example}}, {.outputs = {"mean", "echo"}});
  CHECK(graph.steps().size() == 4);
  const NamedTensors results = graph.run({{"a", tensor({10.F, 20.F})}, {"b", tensor({1.F, 1.F})}});
  CHECK(same(results["mean"], tensor(14.5F)));
  CHECK(same(results["echo"], tensor({10.F, 20.F})));
  CHECK(throws<ShapeError>([&] { graph.run({{"a", ones({3})}, {"b", ones({3})}}); }, {"\"a\"", "[2]"}));
  CHECK(throws<ValueError>([&] { trace(f, {{"a", example}}); }, {"takes 2 tensors, but 1"}));
  CHECK(throws<ValueError>([&] { trace(f, {{"a", example}, {"b", example}}, {.outputs = {"y"}}); }, {"returned 2"}));
  CHECK(same(trace([&] { return reduce_min(example); }).run()["output"], tensor(1.F)));
}

TEST_CASE("a size read in C++ is a constant, while shape, linked attributes and subscripts follow the feed") {
  const auto f = [](const Tensor& x) {
    const Tensor rows = shape(x)[0];
    return Tensors{sum(x) / x.size(0), sum(x) / rows, call_op("arange", {}, {{"start", 0}}, {{"stop", rows}})[0], x[-1],
                   x(ellipsis)};
  };
  const Graph graph = trace(f, {{"x", ones({2})}}, {.free_axes = {{"x", 0, "rows"}}});
  CHECK(graph.inputs()[0].shape == PartialShape{"rows"});
  const Tensor x = tensor({2.F, 4.F, 6.F, 8.F});
  const Tensors results = graph.run({{"x", x}}).tensors();
  CHECK(same(results[0], tensor(10.F)));
  CHECK(same(results[1], tensor(5.F)));
  CHECK(same(results[2], tensor_of({0, 1, 2, 3}, {4}, DType::int64)));
  CHECK(same(results[3], tensor(8.F)));
  CHECK(same(results[4], x));

  const auto runs_it = [&](const Tensor& inner) { return graph.run({{"x", inner}})["output_2"]; };
  CHECK(output_for(trace(runs_it, {{"x", x}}, {.free_axes = {{"x", -1}}}), ones({7})).shape() == Shape{7});
  CHECK(throws<AxisError>([&] { trace(f, {{"x", x}}, {.free_axes = {{"x", 1}}}); }, {"trace", "axis 1"}));
  CHECK(throws<ValueError>([&] { trace(f, {{"x", x}}, {.free_axes = {{"y", 0}}}); }, {"\"y\""}));
}

TEST_CASE("reading a traced value is refused") {
  CHECK(trace_refuses([](const Tensor& x) { return x * sum(x).item<float>(); },
                      {"\"sum\"", "item", "depends on an input"}));
  CHECK(trace_refuses([](const Tensor& x) { return tensor(x.to_vector<float>(), {2}); }, {"\"x\"", "to_vector"}));
  CHECK(trace_refuses([](const Tensor& x) { return x * *x[1].data<float>(); }, {"data"}));
  CHECK(trace_refuses([](const Tensor& x) { return x * *elements<float>(x).begin(); }, {"iteration"}));
  CHECK(trace_refuses([](const Tensor& x) { return x * rand({}).item<float>(); }, {"\"rand\"", "random"}));
  CHECK(trace_refuses([](const Tensor& x) { return detail::copy_of(x, x.dtype()); }, {"not an op"}));
  CHECK(trace_refuses([](const Tensor& x) { return detail::alias_of(x); }, {"not an op"}));
}

TEST_CASE("what does not depend on the inputs may be read and filled in") {
  const Tensor scale = tensor({3.F, 4.F});
  const auto f = [&](const Tensor& x) {
    const Tensor mask = tensor({0.F, 0.F});
    assign(mask, 1);
    return x * mask * sum(scale).item<float>();
  };
  CHECK(same(output_for(trace(f, {{"x", ones({2})}}), tensor({1.F, 2.F})), tensor({7.F, 14.F})));
}

TEST_CASE("a custom op, a write in place and a sweep are refused") {
  const CustomOp twice(
      "twice", [](const Tensors& v) { return v[0] * 2; }, [](const CustomBackward& b) { return b.grad() * 2; });
  CHECK(trace_refuses([&](const Tensor& x) { return twice(x); }, {"custom op \"twice\""}));

  const Tensor buffer = tensor({0.F, 0.F});
  const auto after = [&](detail::FunctionRef<void(const Tensor&)> act, Phrases phrases) {
    return trace_refuses([&](const Tensor& x) { return act(x), x; }, phrases);
  };
  CHECK(after([](const Tensor& x) { assign(x[0], 1); }, {"write in place", "\"x\""}));
  CHECK(after([](const Tensor& x) { detach(x).mutable_data<float>(); }, {"write in place"}));
  CHECK(after([&](const Tensor& x) { assign(buffer, x); }, {"write in place"}));
  CHECK(after([&](const Tensor& x) { x + buffer, assign(buffer, 1); }, {"write in place"}));
  CHECK(same(buffer, zeros({2})));
  CHECK(after(
      [&](const Tensor& x) {
        x + buffer, assign_by_name({{"b", buffer}}, {{"b", tensor({1.F, 1.F})}});
      },
      {"write in place"}));
  CHECK(after([](const Tensor& x) { sum(x).backward(); }, {"backward", "call grad"}));
}

TEST_CASE("a traced random op draws anew in each run") {
  const Graph graph = trace([](const Tensor& x) { return x + rand({8}); }, {{"x", zeros({8})}});
  manual_seed(3);
  const Tensors expected{rand({8}), rand({8})};
  manual_seed(3);
  for (const Tensor& draw : expected) CHECK(same(output_for(graph, zeros({8})), draw));
}

TEST_CASE("grad inside a trace is a step, which follows free axes") {
  const bool create_graph = GENERATE(false, true);
  const auto slope = [&](const Tensor& x) {
    const Tensor early = x * x;
    return grad(sum(early * cast(x, x.dtype())), {x}, {.create_graph = create_graph})[0];
  };
  const Tensor x = variable(tensor({1.F, 2.F, 3.F}));
  const Tensor y = output_for(trace(slope, {{"x", ones({2})}}, {.free_axes = {{"x", 0}}}), x);
  CHECK(same(y, tensor({3.F, 12.F, 27.F})));
  REQUIRE(y.requires_grad() == create_graph);
  if (create_graph) CHECK(same(grad(sum(y), {x})[0], tensor({6.F, 12.F, 18.F})));

  const auto of_new_variable = [](const Tensor& input) {
    const Tensor v = variable(input * 2);
    return grad(v * v, {v}, {.grad_output = input})[0];
  };
  CHECK(same(output_for(trace(of_new_variable, {{"x", ones({3})}}), x), tensor({4.F, 16.F, 36.F})));
}

TEST_CASE("NoGrad inside a trace stops gradients, while NoGrad around it and checkpoint do not") {
  const auto f = [](const Tensor& x) {
    const Tensor tripled = checkpoint([](const Tensor& inner) { return inner * 3; }, x);
    const Tensor stopped = [&] {
      const NoGrad untracked;
      return x * x;
    }();
    return tripled * stopped;
  };
  const Graph graph = [&] {
    const NoGrad untracked;
    return trace(f, {{"x", tensor(1.F)}});
  }();
  const Tensor x = variable(tensor(2.F));
  CHECK(same(grad(output_for(graph, x), {x})[0], tensor(12.F)));
}

TEST_CASE("a traced module shares its named parameters with the graph") {
  Sequential net{Conv2d(1, 2, 3), BatchNorm(2), relu, Flatten(), Linear(8, 3)};
  const TraceOptions any_batch{.free_axes = {{"x", 0}}};
  CHECK(throws<ValueError>([&] { trace(net, {{"x", randn({2, 1, 4, 4})}}, any_batch); }, {"eval()"}));
  net.eval();
  const Graph graph = trace(net, {{"x", randn({2, 1, 4, 4})}}, any_batch);
  CHECK(graph.parameters().names() == net.named_parameters().names());
  CHECK(graph.constants().contains("1.running_mean"));

  const Tensor x = randn({5, 1, 4, 4});
  const Tensors expected = grad(sum(net(x)), net.parameters());
  sum(output_for(graph, x)).backward();
  for (size_t i = 0; i < expected.size(); ++i) CHECK(same(net.parameters()[i].grad(), expected[i]));
  SGD(graph.parameters().tensors(), {.learning_rate = 0.5}).step();
  CHECK(same(output_for(graph, x), net(x)));
}

TEST_CASE("the layers of the library follow free axes") {
  const MultiheadAttention attend(4, 2, {.batch_first = true});
  const auto block = [&](const Tensor& x) {
    const AttentionMasks masks{.causal = true, .key_padding = x(ellipsis, 0) > 1};
    return attend(x, masks) * sum(attend.weights(x, x, masks)(ellipsis, 0));
  };
  const Tensor x = randn({3, 5, 4});
  CHECK(same(output_for(trace(block, {{"x", randn({1, 1, 4})}}, {.free_axes = {{"x", 0}, {"x", 1}}}), x), block(x)));

  const LayerNorm normalize(Shape{5, 4});
  CHECK(same(output_for(trace(normalize, {{"x", randn({2, 5, 4})}}, {.free_axes = {{"x", 0}}}), x), normalize(x)));

  const GRU recur(4, 3);
  const auto sequence = [&](const Tensor& steps) { return recur(steps).output; };
  CHECK(same(output_for(trace(sequence, {{"x", randn({3, 2, 4})}}, {.free_axes = {{"x", 1}}}), x), sequence(x)));
}

}  // namespace
}  // namespace subgrad::test
