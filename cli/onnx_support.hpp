#pragma once

// All that the program does differently when it is built without ONNX.

#include <subgrad/check/replay.hpp>
#include <subgrad/graph/graph_file.hpp>

namespace subgrad::cli {

/// Null without ONNX.
extern const decltype(ReplayOptions::onnx) onnx_runner;
std::shared_ptr<OnnxTranslator> onnx_translator_if_any();

// Each of these is an `IoError` without ONNX.
Graph load_onnx(const std::string& path, const GraphLimits& limits);
std::shared_ptr<OnnxTranslator> require_onnx_translator();
ReplayReport export_onnx_tests(const std::vector<std::string>& paths, const std::string& folder,
                               const ReplayOptions& options);

}  // namespace subgrad::cli
