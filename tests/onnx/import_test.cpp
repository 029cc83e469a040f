// What ONNX's node tests leave out: free sizes, other fed values, old opsets, training and broken models.

#include "onnx/models.hpp"

namespace subgrad::test {
namespace {

Tensor ints(const std::vector<int64_t>& values) { return tensor(values); }

Graph::Input list(const char* name, int64_t length = 1) { return {name, {length}, DType::int64}; }
Graph::Input floats(const char* name, PartialShape shape) { return {name, std::move(shape), DType::float32}; }

}  // namespace

TEST_CASE_METHOD(OnnxFolder, "shape arithmetic follows a free batch axis") {
  const Graph graph = imported(model_of(13, {floats("x", {"batch", 2, 3})},
                                        {{"Shape", {"x"}, {"shape"}},
                                         {"Gather", {"shape", "zero"}, {"batch"}},
                                         {"Mul", {"batch", "three"}, {"triple"}},
                                         {"Div", {"triple", "two"}, {"rows"}},
                                         {"Unsqueeze", {"rows", "first"}, {"row_list"}},
                                         {"Concat", {"row_list", "rest"}, {"target"}, {{"axis", 0}}},
                                         {"Reshape", {"x", "target"}, {"y"}}},
                                        {{"zero", tensor(int64_t{0})},
                                         {"two", tensor(int64_t{2})},
                                         {"three", tensor(int64_t{3})},
                                         {"first", ints({0})},
                                         {"rest", ints({0, -1})}}));
  CHECK(graph.run({{"x", zeros({2, 2, 3})}})["y"].shape() == Shape{3, 2, 2});
  CHECK(graph.run({{"x", zeros({1, 2, 3})}})["y"].shape() == Shape{1, 2, 3});
  CHECK(same(graph.run({{"x", zeros({5, 2, 3})}}, {"rows"})["rows"], tensor(int64_t{7})));
}

TEST_CASE_METHOD(OnnxFolder, "a size stays known through shape arithmetic beside a free one") {
  // To be exported, the RNN is written out, so it needs its length. Under ReLU with weights of 1 it is a running sum.
  const Model model =
      model_of(14, {floats("x", {3, "batch"})},
               {{"Shape", {"x"}, {"shape"}},
                {"Concat", {"shape", "one"}, {"target"}, {{"axis", 0}}},
                {"Reshape", {"x", "target"}, {"steps"}},
                {"RNN", {"steps", "w", "w"}, {"", "y"}, {{"activations", std::vector<std::string>{"Relu"}}}}},
               {{"one", ints({1})}, {"w", ones({1, 1, 1})}});
  const Tensor y =
      round_trip(detail::onnx::import_model(model, {})).run({{"x", tensor({{1.F, 2.F}, {3.F, 4.F}, {5.F, 6.F}})}})["y"];
  CHECK(same(detach(y), tensor({{{9.F}, {12.F}}})));
}

TEST_CASE_METHOD(OnnxFolder, "fed axes of free length mean all axes or none when there are none") {
  const Tensor x = tensor({{1.F, -2.F}, {3.F, 4.F}});
  const auto reduced = [&](int64_t noop, const Tensor& axes) {
    const NodeDef node{"ReduceL1", {"x", "axes"}, {"y"}, {{"keepdims", 0}, {"noop_with_empty_axes", noop}}};
    return imported(model_of(18, {floats("x", unknown_rank), list("axes", any_size)}, {node}))
        .run({{"x", x}, {"axes", axes}})["y"];
  };
  CHECK(same(reduced(0, ints({})), tensor(10.F)));
  CHECK(same(reduced(1, ints({})), tensor({{1.F, 2.F}, {3.F, 4.F}})));
  CHECK(same(reduced(0, ints({-1})), tensor({3.F, 7.F})));
}

TEST_CASE_METHOD(OnnxFolder, "fed pads may crop, and may be wider than the axis") {
  const auto padded = [&](const char* mode, int64_t before, int64_t after) {
    const Model model =
        model_of(19, {floats("x", {any_size}), list("pads", 2)}, {{"Pad", {"x", "pads"}, {"y"}, {{"mode", mode}}}});
    return imported(model).run({{"x", tensor({1.F, 2.F, 3.F})}, {"pads", ints({before, after})}})["y"].to_vector<int>();
  };
  CHECK(padded("constant", -1, 2) == std::vector{2, 3, 0, 0});
  CHECK(padded("constant", -4, 2) == std::vector{0});
  CHECK(padded("edge", 2, -1) == std::vector{1, 1, 1, 2});
  CHECK(padded("reflect", 5, 1) == std::vector{2, 1, 2, 3, 2, 1, 2, 3, 2});
  CHECK(padded("wrap", 4, 1) == std::vector{3, 1, 2, 3, 1, 2, 3, 1});
}

TEST_CASE_METHOD(OnnxFolder, "a backward slice from before the first element takes that element") {
  const Graph graph = imported(model_of(13, {floats("x", {3}), list("start"), list("end"), list("step")},
                                        {{"Slice", {"x", "start", "end", "", "step"}, {"y"}}}));
  const NamedTensors feeds = {
      {"x", tensor({1.F, 2.F, 3.F})}, {"start", ints({-9})}, {"end", ints({INT64_MIN})}, {"step", ints({-1})}};
  CHECK(same(graph.run(feeds)["y"], tensor({1.F})));
}

TEST_CASE_METHOD(OnnxFolder, "integers divide towards zero, exactly") {
  constexpr int64_t large = (int64_t{1} << 62) + 1;
  const Graph graph = imported(model_of(14, {list("a", 4), list("b", 4)}, {{"Div", {"a", "b"}, {"y"}}}));
  CHECK(same(graph.run({{"a", ints({-7, 7, -8, large})}, {"b", ints({2, -2, 2, 1})}})["y"], ints({-3, -3, -4, large})));
}

TEST_CASE_METHOD(OnnxFolder, "of two updates for one place, the last stays and takes the gradient") {
  const Graph graph = imported(model_of(18, {floats("x", {3}), list("at", 3), floats("new", {3})},
                                        {{"ScatterElements", {"x", "at", "new"}, {"y"}}}));
  const Tensor updates = variable(tensor({7.F, 8.F, 9.F}));
  const Tensor y = graph.run({{"x", tensor({1.F, 2.F, 3.F})}, {"at", ints({2, 0, -1})}, {"new", updates}})["y"];
  CHECK(same(y, tensor({8.F, 2.F, 9.F})));
  CHECK(same(grad(sum(y), {updates})[0], tensor({0.F, 1.F, 1.F})));
}

TEST_CASE_METHOD(OnnxFolder, "each opset has its own defaults") {
  const auto first = [&](int64_t opset) {
    return imported(model_of(opset, {floats("x", {1, 2, 2})}, {{"Softmax", {"x"}, {"y"}}}))
        .run({{"x", zeros({1, 2, 2})}})["y"](0, 0, 0);
  };
  CHECK(first(12).item<float>() == 0.25F);
  CHECK(first(13).item<float>() == 0.5F);
}

TEST_CASE_METHOD(OnnxFolder, "an imported model can be trained, but for its statistics and settings") {
  const Graph graph = imported(model_of(
      15, {floats("x", {"batch", 1})},
      {{"Identity", {"one"}, {"var"}},
       {"BatchNormalization", {"x", "scale", "shift", "mean", "var"}, {"normal"}, {{"epsilon", 0.0}}},
       {"Clip", {"normal", "low"}, {"y"}}},
      {{"scale", ones({1})}, {"shift", zeros({1})}, {"mean", zeros({1})}, {"one", ones({1})}, {"low", tensor(-99.F)}}));
  REQUIRE(graph.parameters().names() == std::vector<std::string>{"scale", "shift"});
  const Tensor x = tensor({{-1.F}, {1.F}});
  SGD optimizer(graph.parameters().tensors(), {.learning_rate = 0.25});
  for (int step = 0; step < 30; ++step) {
    optimizer.clear_grad();
    mse_loss(graph.run({{"x", x}})["y"], x * 3 + 2).backward();
    optimizer.step();
  }
  CHECK(same(detach(graph.parameters()["scale"]), about(tensor({3.F}), 1e-5)));
  CHECK(same(detach(graph.parameters()["shift"]), about(tensor({2.F}), 1e-5)));
}

TEST_CASE_METHOD(OnnxFolder, "all that a model needs and we lack is listed in one error") {
  const Model model = model_of(17, {floats("x", {1, 1, 2, 2, 2, 2})},
                               {{"RoiAlign", {"x"}, {"a"}},
                                {"Conv", {"x", "x"}, {"b"}},
                                {"Cast", {"x"}, {"c"}, {{"to", 17}}},
                                {"Relu", {"a"}, {"d"}},
                                {"com.example.Fancy", {"d"}, {"y"}}});
  CHECK(throws<OnnxUnsupportedError>([&] { imported(model); },
                                     {"model.onnx", "RoiAlign", "\"Conv\" over 4 axes", "float8e4m3fn", "Fancy"}));
  CHECK(throws<OnnxUnsupportedError>(
      [&] {
        imported(model_of(30, {}, {{"RoiAlign", {"x"}, {"y"}}}));
      },
      {"opset 30", "RoiAlign"}));
}

TEST_CASE_METHOD(OnnxFolder, "a broken or cyclic model is refused with its cause") {
  const auto refused = [&](std::vector<NodeDef> nodes, Phrases phrases) {
    return throws<IoError>([&] { imported(model_of(17, {floats("x", {2, 2})}, nodes)); }, phrases);
  };
  CHECK(refused({{"Add", {"x", "b"}, {"y"}}, {"Relu", {"y"}, {"b"}}}, {"model.onnx", "has a cycle through \"b\""}));
  CHECK(refused({{"Relu", {"b"}, {"y"}}, {"Relu", {"x"}, {"b"}}}, {"later node"}));
  CHECK(refused({{"Relu", {"z"}, {"y"}, {}, "act"}}, {"node \"act\"", "\"z\" is not defined"}));
  CHECK(refused({{"Relu", {"x"}, {"z"}}}, {"output \"y\" is not defined"}));
  CHECK(refused({{"Relu", {"x"}, {"y"}}, {"Relu", {"x"}, {"y"}}}, {"defined twice"}));
  CHECK(refused({{"Add", {"x"}, {"y"}}}, {"input 1 is missing"}));
  CHECK(refused({{"Relu", {"x"}, {"z", "y"}}}, {"names 2 outputs"}));
  CHECK(refused({{"Concat", {"x"}, {"y"}}}, {"\"axis\" is missing"}));
  CHECK(refused({{"Softmax", {"x"}, {"y"}, {{"axis", 0.5}}}}, {"\"axis\" has the wrong type"}));
  CHECK(refused({{"ReduceMin", {"x"}, {"y"}, {{"axes", Ints{2}}}}}, {"axis 2 is out of range"}));
  CHECK(refused({{"Einsum", {"x"}, {"y"}, {{"equation", "ijk->i"}}}}, {"does not fit"}));
}

TEST_CASE_METHOD(OnnxFolder, "a small model cannot ask for much memory while it is read") {
  const NodeDef huge{"ConstantOfShape", {"shape"}, {"y"}};
  CHECK(imported(model_of(17, {}, {huge}, {{"shape", ints({1 << 25, 1 << 25})}})).steps().size() == 1);
  const Model endless = model_of(17, {floats("x", {int64_t{1} << 40, 1, 1})}, {{"RNN", {"x", "w", "w"}, {"y"}}},
                                 {{"w", ones({1, 1, 1})}});
  CHECK(imported(endless).steps().size() < 20);
  CHECK(throws<IoError>([&] { imported(endless, {.values = 5}); }, {"limit of 5 values"}));
}

}  // namespace subgrad::test
