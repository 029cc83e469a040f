// Writes the fuzzers' seeds into corpus/READER/ of the working folder: a case, a graph, a grid and an ONNX model for
// each sample call of the op table, and IDX files. Its arguments are case files, which it splits into single cases.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/graph/graph_file.hpp>
#include <subgrad/graph/step_json.hpp>
#include <subgrad/io/tensor_file.hpp>
#ifdef SUBGRAD_HAS_ONNX
#include <subgrad/core/from_values.hpp>
#include <subgrad/onnx/model.hpp>
#endif

#include <nlohmann/json.hpp>
#include <zlib.h>

#include <fstream>
#include <iostream>

namespace {

using namespace subgrad;
using namespace subgrad::detail;
using nlohmann::json;

std::string next_path(const char* reader) {
  static int count = 0;
  return text("corpus/", reader, "/seed", ++count);
}

std::string store(const char* reader, const std::string& bytes) {
  std::string path = next_path(reader);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void store_case(const json& test) { store("cases", json{{"version", 1}, {"cases", json::array({test})}}.dump()); }

/// The sample's step with every attribute spelled out that has a default, so that it can be changed.
json step_of(const OpRow& row, const Sample& sample) {
  Step step{row.name, {}, {"y"}, sample.attrs};
  for (size_t i = 0; i < sample.shapes.size(); ++i) step.inputs.push_back(text("x", i));
  for (const AttrSpec& spec : row.attrs) {
    if (spec.fallback && !step.attrs.has(spec.name)) step.attrs.set(spec.name, *spec.fallback);
  }
  return json::parse(step_to_json(step));
}

void store_sample(const OpRow& row, const Sample& sample) {
  const json step = step_of(row, sample);
  json test{{"steps", json::array({step})}, {"expected", {{"y", 0}}}};
  json graph{{"version", 1}, {"steps", json::array({step})}, {"outputs", json::array({"y"})}};
  json grid{{"op", row.name}};
  for (size_t i = 0; i < sample.shapes.size(); ++i) {
    const Domain domain = row.input(i).domain;
    const char* dtype = domain == Domain::index ? "int64" : domain == Domain::condition ? "bool" : "float32";
    const json shape = sample.shapes[i].to_vector();
    test["inputs"][text("x", i)] = {{"dtype", dtype}, {"shape", shape}, {"data", 1}};
    if (domain != Domain::index && domain != Domain::condition) test["expected_grads"][text("x", i)] = 0;
    graph["inputs"].push_back({{"name", text("x", i)}, {"dtype", dtype}, {"shape", shape}});
    grid["shapes"][0].push_back(shape);
    grid["dtypes"] = json::array({"float32"});
    grid["values"] = json::array({"ties"});
  }
  store_case(test);
  [[maybe_unused]] const std::string graph_path = store("graphs", graph.dump());
#ifdef SUBGRAD_HAS_ONNX
  try {
    store("onnx", onnx::serialized(onnx::export_graph(read_graph(graph_path))));
  } catch (const OnnxUnsupportedError&) {
    // ONNX lacks a few ops, which then give no seed.
  }
#endif

  // The graph again, differentiated twice, with its attributes taken from tensors.
  const json attrs = step.value("attrs", json::object());
  for (const auto& [name, value] : attrs.items()) {
    grid["attrs"][name] = json::array({value});
    if (value.is_string()) continue;
    const char* dtype = value.is_boolean() ? "bool" : value.is_number_float() ? "float64" : "int64";
    graph["constants"].push_back({{"name", name}, {"value", {{"dtype", dtype}, {"data", value}}}});
    graph["steps"][0]["attrs"][name] = {{"from", name}};
  }
  if (!sample.shapes.empty()) {
    graph["steps"].push_back(R"({"op": "grad", "inputs": ["y", "x0"], "outputs": ["g"]})"_json);
    graph["steps"].push_back(R"({"op": "grad", "inputs": ["g", "x0"], "outputs": ["h"]})"_json);
    graph["outputs"].push_back("h");
  }
  store("graphs", graph.dump());
  store("grids", json{{"version", 1}, {"grids", json::array({grid})}}.dump());
}

void store_idx() {
  for (const auto& [type, width] : {std::pair{8, 1}, {9, 1}, {11, 2}, {12, 4}, {13, 4}, {14, 8}}) {
    const std::string bytes =
        std::string{0, 0, static_cast<char>(type), 2, 0, 0, 0, 2, 0, 0, 0, 3} + std::string(size_t{6} * width, '@');
    store("idx", bytes);
    gzFile packed = gzopen(next_path("idx").c_str(), type == 8 ? "wb0" : "wb9");
    gzwrite(packed, bytes.data(), static_cast<unsigned>(bytes.size()));
    gzclose(packed);
  }
}

#ifdef SUBGRAD_HAS_ONNX
/// Models of one node, for the ops that the exporter never writes: with a list of integers as the second input, and
/// with floats only, under the attributes that some op requires.
void store_onnx_nodes() {
  std::ifstream ops("onnx_ops");
  for (std::string op; ops >> op;) {
    for (const size_t count : {1, 2, 3, 5}) {
      for (const bool has_list : {false, true}) {
        onnx::Model model;
        onnx::NodeDef node{op, {}, {"y"}};
        node.attrs = {{"axis", 1},      {"kernel_shape", Ints{2, 2}}, {"size", 2},
                      {"blocksize", 2}, {"hidden_size", 2},           {"equation", std::string("ab...,bc...->ac...")}};
        for (size_t i = 0; i < count; ++i) {
          node.inputs.push_back(text("x", i));
          if (has_list && i > 0) {
            model.body.initializers.add(node.inputs.back(), tensor(std::vector<int64_t>{1, 1, 1, 1}));
          } else {
            model.body.inputs.push_back(
                {node.inputs.back(), count == 5 && i > 0 ? Shape{2} : Shape{2, 2, 2, 2}, DType::float32});
          }
        }
        model.body.nodes = {node};
        model.body.outputs = {{"y", unknown_rank, DType::float32}};
        store("onnx", onnx::serialized(model));
      }
    }
  }
}
#endif

}  // namespace

int main(int argc, char** argv) try {
  for (const OpFamily& family : op_families()) {
    for (const OpRow& row : family.rows) {
      for (const Sample& sample : row.samples) store_sample(row, sample);
    }
  }
  for (const char* path : std::span(argv + 1, argc - 1)) {
    const json file = json::parse(std::ifstream(path));
    for (const json& test : file.at("cases")) {
      if (test.dump().size() < 500) store_case(test);
    }
  }
  store_case(R"({"inputs": {"x": {"file": "float32.npy"}, "w": {"file": "version1.safetensors", "key": "w"}},
                 "steps": [{"op": "mul", "inputs": ["x", "w"], "outputs": ["y"]}],
                 "expected": {"y": {"file": "float32.npy"}}, "tolerance": {"ulp": 1}})"_json);
  store_idx();
#ifdef SUBGRAD_HAS_ONNX
  store_onnx_nodes();
#endif
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
