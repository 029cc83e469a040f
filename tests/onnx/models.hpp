#pragma once

#include <subgrad/onnx.hpp>
#include <subgrad/onnx/model.hpp>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {

using detail::onnx::Model;
using detail::onnx::NodeDef;

/// What ONNX's checker and its strict inference of types and shapes have against a file; empty if nothing.
std::string objections_to(const std::string& path);

/// A model whose one output is `y`.
inline Model model_of(int64_t opset, std::vector<Graph::Input> inputs, std::vector<NodeDef> nodes,
                      NamedTensors initializers = {}) {
  return {
      opset, {std::move(inputs), {{"y", unknown_rank, DType::float32}}, std::move(initializers), std::move(nodes)}, {}};
}

struct OnnxFolder : ScratchFolder {
  /// The graph after it has been through a file that ONNX accepts.
  Graph round_trip(const Graph& graph) const {
    store(detail::onnx::export_graph(graph));
    const std::string objections = objections_to(file);
    CAPTURE(objections);
    CHECK(objections.empty());
    return read_onnx(file);
  }

  Graph imported(const Model& model, const OnnxLimits& limits = {}) const {
    store(model);
    return read_onnx(file, limits);
  }

  /// Unlike `write_onnx`, it does not wait for the disk.
  void store(const Model& model) const {
    std::filesystem::remove(file);
    write("model.onnx", detail::onnx::serialized(model));
  }

  std::string file = path("model.onnx");
};

}  // namespace subgrad::test
