#include <subgrad/io/atomic_file.hpp>
#include <subgrad/onnx/model.hpp>

#include <algorithm>
#include <new>

namespace subgrad {
namespace detail::onnx {
namespace {

/// By `TensorProto.DataType`. The installed protobuf messages may be too old to know the later ones.
constexpr std::string_view type_names[] = {
    "",           "float32",      "uint8",          "int8",       "uint16",         "int16",  "int32",     "int64",
    "string",     "bool",         "float16",        "float64",    "uint32",         "uint64", "complex64", "complex128",
    "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",  "int4",      "float4e2m1",
    "float8e8m0", "uint2",        "int2",           "float6e2m3", "float6e3m2"};

}  // namespace

std::string listed(const std::set<std::string>& phrases) {
  std::string list;
  for (const std::string& phrase : phrases) list += (list.empty() ? "" : "; ") + phrase;
  return list;
}

ModelLimits model_limits(const OnnxLimits& limits) {
  return {{limits.file_bytes, "bytes", "OnnxLimits::file_bytes"},
          {limits.tensor_bytes, "bytes", "OnnxLimits::tensor_bytes", "--max-tensor-bytes"},
          {limits.values, "values", "OnnxLimits::values", "--max-steps"}};
}

DType dtype_of_code(int64_t code) {
  if (code <= 0) fail<IoError>(code, " is not the number of a dtype");
  if (code >= std::ssize(type_names)) unsupported("dtype number ", code);
  const std::optional<DType> dtype = dtype_named(type_names[code]);
  if (!dtype) unsupported("dtype ", type_names[code]);
  return *dtype;
}

int code_of(DType dtype) { return static_cast<int>(std::ranges::find(type_names, name_of(dtype)) - type_names); }

}  // namespace detail::onnx

namespace {

bool is_on_host(const Graph& graph) {
  const auto on_host = [](const Tensor& x) { return x.device().is_cpu(); };
  return std::ranges::all_of(graph.constants().tensors(), on_host) &&
         std::ranges::all_of(graph.parameters().tensors(), on_host);
}

}  // namespace

Graph read_onnx(const std::string& path, const OnnxLimits& limits) {
  using namespace detail;
  const DefaultDevice host{Device()};
  try {
    const onnx::ModelLimits named = onnx::model_limits(limits);
    return onnx::import_model(onnx::read_model(path, named), named);
  } catch (const OnnxUnsupportedError& error) {
    fail<OnnxUnsupportedError>("read_onnx: '", path, "' needs what subgrad lacks: ", error.what());
  } catch (const Error& error) {
    fail<IoError>("read_onnx: '", path, "': ", error.what());
  } catch (const std::bad_alloc&) {
    fail<IoError>("read_onnx: '", path, "': out of memory");
  }
}

void write_onnx(const std::string& path, const Graph& graph) {
  using namespace detail;
  const DefaultDevice host{Device()};
  try {
    const std::string bytes = onnx::serialized(onnx::export_graph(is_on_host(graph) ? graph : to(graph, Device())));
    AtomicFile file("write_onnx", path);
    file.write(bytes);
    file.commit();
  } catch (const OnnxUnsupportedError& error) {
    fail<OnnxUnsupportedError>("write_onnx: '", path, "' would need what ONNX lacks: ", error.what());
  }
}

}  // namespace subgrad
