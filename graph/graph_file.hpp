#pragma once

// Graphs as versioned JSON; see docs/graphs.md. Every failure is an `IoError` that names the file.

#include <subgrad/graph/graph.hpp>

#include <cstdint>
#include <string>

namespace subgrad {

namespace detail {

inline constexpr int64_t graph_format_version = 1;

}  // namespace detail

/// What a file may ask for. Each is checked before the memory is allocated.
struct GraphLimits {
  /// The size of the JSON file, and of the header of a file that it refers to.
  int64_t file_bytes = int64_t{256} << 20;
  /// The memory of all constants and parameters together.
  int64_t tensor_bytes = int64_t{16} << 30;
  /// The part of that for tensors which the file gives as a shape and one number.
  int64_t fill_bytes = int64_t{2} << 30;
  int64_t steps = 1'000'000;
};

/// Writes `path`, and beside it a safetensors file for the large tensors if there are any. If it fails or is killed, a
/// graph already at `path` stays whole.
void write_graph(const std::string& path, const Graph& graph);

/// Tensor files are read only from in or below the folder of `path`, or that of the file which `path` links to.
Graph read_graph(const std::string& path, const GraphLimits& limits = {});

}  // namespace subgrad
