#pragma once

// An ONNX model as plain data. Only the files that read and write it see protobuf, whose headers are slow to compile.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/onnx/onnx_file.hpp>

#include <map>
#include <memory>
#include <set>
#include <variant>

namespace subgrad::detail::onnx {

inline constexpr int64_t newest_opset = 29;
inline constexpr int64_t exported_opset = 17;

struct Body;

/// In a function, it stands for the attribute of that name of the call.
struct AttributeReference {
  std::string name;
};

using Attribute = std::variant<int64_t, double, std::string, Ints, std::vector<double>, std::vector<std::string>,
                               Tensor, std::shared_ptr<const Body>, AttributeReference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct NodeDef {
  /// With its domain before it, unless that is the default one, and any overload of a function after a colon.
  std::string op;
  /// An empty name is an optional input or output left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attrs = {};
  std::string name = {};
};

/// The main graph, or a branch.
struct Body {
  /// One that has an initializer too is optional.
  std::vector<Graph::Input> inputs;
  std::vector<Graph::Input> outputs;
  NamedTensors initializers;
  std::vector<NodeDef> nodes;
};

/// One of a model's own functions.
struct Function {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<NodeDef> nodes;
  Attributes defaults = {};
};

struct Model {
  int64_t opset = exported_opset;
  Body body;
  /// The dtypes and containers of the values that `body` had to go without.
  std::set<std::string> lacking;
  /// By the `op` of the nodes that call them.
  std::map<std::string, Function> functions = {};
};

/// Gives up on one thing, which is named by a phrase that can stand in a list.
template <class... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  throw OnnxUnsupportedError(text(parts...));
}

/// `a; b; c`.
std::string listed(const std::set<std::string>& phrases);

/// The dtype of a `TensorProto.DataType`, and back. One that we lack is refused by name.
DType dtype_of_code(int64_t code);
int code_of(DType dtype);

/// The limits on a model, in the words of the options that they came from.
struct ModelLimits {
  Limit file;
  Limit tensors;
  Limit values;
};
ModelLimits model_limits(const OnnxLimits& limits);

// The messages of these do not name the file.
Model read_model(const std::string& path, const ModelLimits& limits);
/// A file that holds one `TensorProto`.
Tensor read_tensor(const std::string& path, const ModelLimits& limits);
std::string serialized(const Model& model);
/// As one `TensorProto`.
std::string serialized(const Tensor& x, const std::string& name);

/// The same model with the nodes of a function in place of each call of it.
Model without_functions(const Model& model, const ModelLimits& limits);
Graph import_model(const Model& model, const ModelLimits& limits);
Model export_graph(const Graph& graph);

}  // namespace subgrad::detail::onnx
