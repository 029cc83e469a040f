#pragma once

#include <subgrad/core/base/error.hpp>
#include <subgrad/graph/graph.hpp>

#include <cstdint>
#include <string>

namespace subgrad {

/// A valid model that needs ops, op versions, dtypes or containers that subgrad lacks; or a graph with steps that ONNX
/// cannot express. The message lists them all.
class OnnxUnsupportedError : public IoError {
 public:
  using IoError::IoError;
};

/// What a model may ask for. Each is checked before the memory is allocated.
struct OnnxLimits {
  /// The size of the model file. Protobuf reads no more than the default.
  int64_t file_bytes = (int64_t{1} << 31) - 1;
  /// The memory of all its tensors together, external ones included.
  int64_t tensor_bytes = int64_t{16} << 30;
  /// The values that its nodes are translated into.
  int64_t values = 1'000'000;
};

/// Reads a model of opset 27 or older. Its floating initializers become parameters. External data is read only from in
/// or below the folder of `path`, or that of the file which `path` links to. Every failure is an `IoError` that names
/// the file.
Graph read_onnx(const std::string& path, const OnnxLimits& limits = {});

/// Writes the steps that the outputs need as a model of opset 17. If it fails, a file already at `path` stays whole.
void write_onnx(const std::string& path, const Graph& graph);

}  // namespace subgrad
