#pragma once

#include <subgrad/onnx/facts.hpp>

namespace subgrad::detail::onnx {

/// What is known of the shape of one result of a step, if the step runs at all.
std::optional<Shape> result_shape(const Step& step, const Facts& facts, size_t output);

}  // namespace subgrad::detail::onnx
