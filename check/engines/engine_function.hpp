#pragma once

// An engine as a function that the gradient checker can call.

#include <subgrad/check/engine.hpp>
#include <subgrad/check/gradcheck.hpp>

namespace subgrad::detail {

/// Checks the gradients of the outputs of `request` for the `varied` among its inputs, which keep their dtypes.
/// Without named outputs, all that the engine gives are checked. What the engine throws reaches the caller.
GradcheckReport gradcheck_request(Engine& engine, const EngineRequest& request, const std::vector<std::string>& varied,
                                  const GradcheckOptions& options);

/// The program's side of `subgrad check-function`, over those two descriptors. Returns the report that it sent.
GradcheckReport serve_function_check(int input, int output);

}  // namespace subgrad::detail
