#pragma once

#include <subgrad/check/replay.hpp>

namespace subgrad {

/// The export, for a `ProcessEngine` that runs ONNX models. As an engine itself, it runs the import of each export.
std::shared_ptr<OnnxTranslator> onnx_translator();

/// Writes each case of `paths` as a test folder in `folder`, with the values that it expects and without its gradients.
/// `folder` must be empty if it exists. A case that cannot be written is skipped, with the reason. Of the options, it
/// uses the limits, the filters and the two callbacks.
ReplayReport write_onnx_tests(const std::vector<std::string>& paths, const std::string& folder,
                              const ReplayOptions& options = {});

}  // namespace subgrad
