#pragma once

// ONNX models and test folders; see docs/onnx.md. Link `subgrad::onnx`.

#include <subgrad/check/onnx/test_folder.hpp>
#include <subgrad/graph/onnx/onnx_file.hpp>
