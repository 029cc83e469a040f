#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

constexpr const char* version1 = SUBGRAD_TESTS_DIR "/graph/files/version1.json";

std::string listing_of(const Graph& graph) {
  std::ostringstream out;
  out << graph;
  return out.str();
}

Graph holding(const Tensor& values) {
  Graph graph;
  graph.add_output(graph.add_parameter("w", values));
  return graph;
}

TEST_CASE("a graph file of version 1 still loads, runs and trains") {
  const Graph graph = read_graph(version1);
  CHECK(graph.inputs()[0].shape == PartialShape{"batch", any_size, 3});
  CHECK(!graph.inputs()[1].shape.has_rank());
  const Tensor x = tensor({-1.F, -2.F, 3.F, 4.F, 5.F, 6.F}, {1, 2, 3});
  const Tensor y = graph.run({{"x", x}, {"axes", arange(2)}})["../y"];
  CHECK(same(y, tensor({3.F, 10.F, 28.F})));
  sum(y).backward();
  CHECK(same(graph.parameters()["w"].grad(), tensor({3.F, 5.F, 6.F})));
}

TEST_CASE("every part of a graph survives a write and a read") {
  Graph graph = read_graph(version1);
  graph.add_input("a \"scalar\"\n\xc3\xa9", {}, DType::boolean);
  Draw draw(1);
  for (const DType dtype : all_dtypes) {
    for (const int64_t rows : {0, 3, 40}) {
      graph.add_constant(graph.unused_name("c"), draw.strided({rows, 5}, dtype, Fill::limits));
    }
  }
  const std::vector<double> reals{2.0, -0.0, 0.1 + 0.2, 1e300, 5e-324, -inf, nan};
  for (const double value : reals)
    graph.add_step("full", {}, {{"shape", {1}}, {"value", value}, {"dtype", DType::float64}});
  graph.add_output("exact",
                   graph.add_step("full", {}, {{"shape", {1}}, {"value", INT64_MAX}, {"dtype", DType::int64}}));
  graph.add_output("real", graph.add_step("arange", {}, {{"start", 0}, {"stop", 2.0}}));
  graph.add_step("layer_norm", {"x", "", "w"});

  const ScratchFolder folder;
  write_graph(folder.path("g.json"), graph);
  const Graph loaded = read_graph(folder.path("g.json"));
  CHECK(folder.names().size() == 2);
  CHECK(listing_of(loaded) == listing_of(graph));
  for (const auto& [name, x] : graph.constants()) CHECK(same(loaded.constants()[name], x));
  for (size_t i = 0; i < reals.size(); ++i) {
    CHECK(same(loaded.run({}, loaded.steps()[3 + i].outputs).tensors()[0], tensor({reals[i]})));
  }
  CHECK(loaded.run({}, {"exact"})["exact"].item<int64_t>() == INT64_MAX);
  CHECK(same(loaded.run({}, {"real"})["real"], tensor({0.F, 1.F})));
}

TEST_CASE("a write that fails leaves the old graph whole, and one that works leaves no old tensors") {
  const ScratchFolder folder;
  const std::string path = folder.path("g.json");
  folder.write("g.json.mine.safetensors", "");
  write_graph(path, holding(full({1000}, 1)));
  const std::set<std::string> before = folder.names();
#ifndef _WIN32
  {
    const FileSizeLimit limit(2000);
    CHECK(throws<IoError>([&] { write_graph(path, holding(full({1000}, 2))); }, {"cannot be written"}));
  }
#endif
  Graph misnamed;
  misnamed.add_input("\xff", {});
  CHECK(throws<IoError>([&] { write_graph(path, misnamed); }, {"UTF-8"}));
  Graph misnamed_axis;
  misnamed_axis.add_input("x", {"\xff", 2});
  CHECK(throws<IoError>([&] { write_graph(path, misnamed_axis); }, {"UTF-8"}));
  CHECK(folder.names() == before);
  CHECK(same(read_graph(path).run()["w"], full({1000}, 1)));

  write_graph(path, holding(full({1000}, 3)));
  CHECK(folder.names().size() == 3);
  CHECK(same(read_graph(path).run()["w"], full({1000}, 3)));
  write_graph(path, holding(ones({2})));
  CHECK(folder.names() == std::set<std::string>{"g.json", "g.json.mine.safetensors"});
}

TEST_CASE("a broken, cyclic or oversized graph file is refused with its cause") {
  const ScratchFolder folder;
  const auto refused = [&](const std::string& members, Phrases phrases) {
    const std::string path = folder.write("g.json", R"({"version": 1, )" + members + "}");
    return throws<IoError>([&] { read_graph(path); }, phrases);
  };
  CHECK(refused(R"("inputs": [)", {"g.json", "invalid JSON"}));
  CHECK(refused(R"("step": [])", {"\"steps\""}));
  CHECK(refused(R"("inputs": [{"name": "x"}, {"name": "x"}])", {"inputs[1].name", "already"}));
  CHECK(refused(R"("inputs": [{"name": "x", "shape": [-2]}])", {"inputs[0].shape[0]"}));
  CHECK(refused(R"("inputs": [{"name": "x"}], "outputs": ["x", "x"])", {"outputs[1]", "already"}));
  CHECK(refused(R"("outputs": ["y"])", {"outputs[0]", "unknown name"}));
  CHECK(refused(R"("parameters": [{"name": "w", "value": {"dtype": "int8", "data": 1}}])",
                {"parameters[0]", "floating"}));
  CHECK(refused(R"("steps": [{"op": "neg", "inputs": ["a"], "outputs": ["b"]}])", {"unknown name \"a\""}));
  CHECK(refused(R"("steps": [{"op": "neg", "inputs": ["a"], "outputs": ["b"]},
                             {"op": "neg", "inputs": ["b"], "outputs": ["a"]}])",
                {"steps[0].inputs[0]", "steps[1]", "cycle"}));
  CHECK(refused(R"("steps": [{"op": "ones", "attrs": {"shape": {"from": "a"}}, "outputs": ["a"]}])", {"cycle"}));
  CHECK(refused(R"("constants": [{"name": "c", "value": {"shape": [1000000, 1000000], "data": 0}}])", {"limit"}));

  CHECK(
      throws<IoError>([&] { read_graph(folder.write("new.json", R"({"version": 2, "loops": []})")); }, {"version 2"}));
  CHECK(throws<IoError>([&] { read_graph(folder.path("absent.json")); }, {"absent.json"}));
  CHECK(throws<IoError>([] { read_graph(version1, {.file_bytes = 100}); }, {"limit of 100"}));
  CHECK(throws<IoError>([] { read_graph(version1, {.tensor_bytes = 23}); }, {"limit of 23"}));
  CHECK_NOTHROW(read_graph(version1, {.tensor_bytes = 24}));
}

TEST_CASE("a graph's tensor files must lie in or below its folder") {
  const ScratchFolder folder;
  std::filesystem::create_directories(detail::to_path(folder.path("model/below")));
  write_npy(folder.path("outside.npy"), ones({2}));
  write_npy(folder.path("model/below/inside.npy"), ones({2}));
  const auto read_with = [&](const std::string& file) {
    return read_graph(folder.write(
        "model/g.json", R"({"version": 1, "constants": [{"name": "c", "value": {"file": ")" + file + "\"}}]}"));
  };
  CHECK(same(read_with("below/inside.npy").constants()["c"], ones({2})));
  CHECK(throws<IoError>([&] { read_with("../outside.npy"); }, {"outside the folder"}));
  if (make_link(folder.path("outside.npy"), folder.path("model/link.npy"))) {
    CHECK(throws<IoError>([&] { read_with("link.npy"); }, {"outside the folder"}));
  }
  CHECK(throws<IoError>([&] { read_with(folder.path("outside.npy")); }, {"relative"}));
}

#ifndef _WIN32
TEST_CASE("a graph that is written through a link has its tensors beside the target") {
  const ScratchFolder folder;
  const ScratchFolder disk;
  std::filesystem::create_symlink(disk.path("run.json"), folder.path("g.json"));
  for (const int value : {1, 2}) {
    write_graph(folder.path("g.json"), holding(full({1000}, value)));
    CHECK(same(read_graph(folder.path("g.json")).run()["w"], full({1000}, value)));
    CHECK(same(read_graph(disk.path("run.json")).run()["w"], full({1000}, value)));
  }
  CHECK(folder.names().size() == 1);
  CHECK(disk.names().size() == 2);
}
#endif

TEST_CASE("an optional input takes a feed or its stored value, also after a write and a read") {
  Graph graph = holding(ones({2}));
  CHECK(throws<ValueError>([&] { graph.run({{"w", ones({2})}}); }, {"\"w\"", "cannot be fed"}));
  CHECK(throws<ValueError>([&] { graph.add_optional_input("v", {2}); }, {"a constant or a parameter"}));
  CHECK(throws<ShapeError>([&] { graph.add_optional_input("w", {3}); }, {"[3]", "[2]"}));
  graph.add_optional_input("w", {"n"});
  CHECK(throws<ValueError>([&] { graph.add_optional_input("w", {2}); }, {"already"}));

  const ScratchFolder folder;
  write_graph(folder.path("g.json"), graph);
  const Graph loaded = read_graph(folder.path("g.json"));
  CHECK(mentions(listing_of(loaded), {"optional input w: float32[n]"}));
  CHECK(same(loaded.run({{"w", zeros({3})}})["w"], zeros({3})));
  CHECK(same(loaded.run()["w"], ones({2})));
  CHECK(throws<ShapeError>([&] { loaded.run({{"w", zeros({})}}); }, {"takes shape [n]"}));
  CHECK(throws<DTypeError>([&] { loaded.run({{"w", arange(2)}}); }, {"takes float32"}));
  const std::string broken = folder.write("g.json", R"({"version": 1, "optional_inputs": [{"name": "w"}]})");
  CHECK(throws<IoError>([&] { read_graph(broken); }, {"optional_inputs[0]", "a constant or a parameter"}));
}

TEST_CASE("a graph of 100,000 steps is traced, written, read, run and differentiated") {
  const auto count_up = [](const Tensor& x) {
    Tensor total = x;
    for (int i = 0; i < 100'000; ++i) total += x;
    return total;
  };
  const ScratchFolder folder;
  write_graph(folder.path("g.json"), trace(count_up, {{"x", tensor(0.0)}}));
  const Tensor x = variable(tensor(2.0));
  const Tensor y = read_graph(folder.path("g.json")).run({{"x", x}})["output"];
  CHECK(same(y, tensor(200'002.0)));
  CHECK(same(grad(y, {x})[0], tensor(100'001.0)));
}

}  // namespace
}  // namespace subgrad::test
