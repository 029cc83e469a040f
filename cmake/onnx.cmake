# The optional `subgrad::onnx` library. The core never links it.

if(SUBGRAD_ONNX STREQUAL "AUTO")
  set(subgrad_onnx_search QUIET)
elseif(SUBGRAD_ONNX)
  set(subgrad_onnx_search REQUIRED)
else()
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/find_onnx.cmake)
if(NOT ONNX_FOUND)
  message(STATUS "ONNX or protobuf was not found, so subgrad is built without its ONNX component")
  return()
endif()

file(GLOB_RECURSE subgrad_onnx_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/onnx/*.cpp)
add_library(subgrad_onnx ${subgrad_onnx_sources})
add_library(subgrad::onnx ALIAS subgrad_onnx)
set_target_properties(subgrad_onnx PROPERTIES EXPORT_NAME onnx POSITION_INDEPENDENT_CODE ON VERSION ${PROJECT_VERSION})
subgrad_warnings(subgrad_onnx)
# It only translates: optimising it takes the compiler long, and no model runs faster. -Og compiles as quickly as -O0
# into a fifth of the size, but leaves GCC too little to go by for this warning.
target_compile_options(subgrad_onnx PRIVATE
                       "$<IF:$<CONFIG:Release>,-Og;$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>,-O0>")
if(TARGET ONNX::onnx_proto)
  set(subgrad_onnx_namespace ONNX::)
endif()
target_link_libraries(subgrad_onnx PUBLIC subgrad::subgrad PRIVATE ${subgrad_onnx_namespace}onnx_proto)
