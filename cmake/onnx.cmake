# The optional `subgrad::onnx` library. The core never links it.

subgrad_optional(onnx SUBGRAD_ONNX)
include(${CMAKE_CURRENT_LIST_DIR}/find_onnx.cmake)
if(NOT ONNX_FOUND)
  message(STATUS "ONNX or protobuf was not found, so subgrad is built without its ONNX component")
  return()
endif()

file(GLOB_RECURSE subgrad_onnx_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/onnx/*.cpp)
subgrad_library(subgrad_onnx onnx ${subgrad_onnx_sources})
# It only translates, so no model runs faster for its being optimised. It is compiled for size.
target_compile_options(subgrad_onnx PRIVATE $<IF:$<CONFIG:Release>,-Os,-O0>)
if(TARGET ONNX::onnx_proto)
  set(subgrad_onnx_namespace ONNX::)
endif()
target_link_libraries(subgrad_onnx PUBLIC subgrad::subgrad PRIVATE ${subgrad_onnx_namespace}onnx_proto)
