#pragma once

#include <subgrad/check/replay.hpp>

namespace subgrad {

/// Runs `model.onnx` on each `test_data_set_*` in `folder`, with ONNX's tolerances. It skips a test that needs what
/// subgrad lacks, or that stores a random draw. For `replay(paths, {.onnx = run_onnx_test})`.
CaseResult run_onnx_test(const std::string& folder, const CaseLimits& limits = {});

}  // namespace subgrad
