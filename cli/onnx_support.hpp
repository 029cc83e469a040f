#pragma once

// All that the program does differently when it is built without ONNX.

#include <subgrad/check/replay.hpp>
#include <subgrad/graph/graph_file.hpp>

namespace subgrad::cli {

/// Null without ONNX.
extern const decltype(ReplayOptions::onnx) onnx_runner;

/// An `IoError` without ONNX.
Graph load_onnx(const std::string& path, const GraphLimits& limits);

}  // namespace subgrad::cli
