#pragma once

// ONNX models and test folders; see docs/onnx.md. Link `subgrad::onnx`.

#include <subgrad/onnx/engine.hpp>
#include <subgrad/onnx/onnx_file.hpp>
#include <subgrad/onnx/test_folder.hpp>
