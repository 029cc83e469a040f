#include <subgrad/onnx.hpp>

#include "onnx_support.hpp"

namespace subgrad::cli {

#ifdef SUBGRAD_HAS_ONNX

const decltype(ReplayOptions::onnx) onnx_runner = run_onnx_test;

Graph load_onnx(const std::string& path, const GraphLimits& limits) {
  // A model holds its weights, so the limit for JSON files would be too low for it.
  return read_onnx(path, {.tensor_bytes = limits.tensor_bytes, .values = limits.steps});
}

#else

const decltype(ReplayOptions::onnx) onnx_runner = nullptr;

Graph load_onnx(const std::string& path, const GraphLimits& /*limits*/) {
  throw IoError("cannot read '" + path + "': this program was built without ONNX; see docs/onnx.md");
}

#endif

}  // namespace subgrad::cli
