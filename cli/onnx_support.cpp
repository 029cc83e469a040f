#include <subgrad/onnx.hpp>

#include "onnx_support.hpp"

namespace subgrad::cli {

#ifdef SUBGRAD_HAS_ONNX

const decltype(ReplayOptions::onnx) onnx_runner = run_onnx_test;

Graph load_onnx(const std::string& path, const GraphLimits& limits) {
  // A model holds its weights, so the limit for JSON files would be too low for it.
  return read_onnx(path, {.tensor_bytes = limits.tensor_bytes, .values = limits.steps});
}

std::shared_ptr<OnnxTranslator> onnx_translator_if_any() { return onnx_translator(); }

std::shared_ptr<OnnxTranslator> require_onnx_translator() { return onnx_translator(); }

ReplayReport export_onnx_tests(const std::vector<std::string>& paths, const std::string& folder,
                               const ReplayOptions& options) {
  return write_onnx_tests(paths, folder, options);
}

#else

constexpr const char* without_onnx = "this program was built without ONNX; see docs/onnx.md";

const decltype(ReplayOptions::onnx) onnx_runner = nullptr;

Graph load_onnx(const std::string& path, const GraphLimits& /*limits*/) {
  throw IoError("cannot read '" + path + "': " + without_onnx);
}

std::shared_ptr<OnnxTranslator> onnx_translator_if_any() { return nullptr; }

std::shared_ptr<OnnxTranslator> require_onnx_translator() { throw IoError(without_onnx); }

ReplayReport export_onnx_tests(const std::vector<std::string>& /*paths*/, const std::string& /*folder*/,
                               const ReplayOptions& /*options*/) {
  throw IoError(without_onnx);
}

#endif

}  // namespace subgrad::cli
