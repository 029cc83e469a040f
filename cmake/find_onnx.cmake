# Looks for protobuf and ONNX, for the build and for the installed package. `subgrad_onnx_search` is QUIET or REQUIRED.

# ONNX's package names protobuf's target without looking for it. Only protobuf's own package knows what newer versions
# link, and Debian does not ship that one.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE ${subgrad_onnx_search})
endif()
if(Protobuf_FOUND)
  find_package(ONNX CONFIG ${subgrad_onnx_search})
endif()
