#include <subgrad/core/base/version.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/onnx/model.hpp>

#include <onnx/onnx_pb.h>

#include <climits>

namespace subgrad::detail::onnx {
namespace {

namespace proto = ::ONNX_NAMESPACE;

/// The one that came with the exported opset.
constexpr int64_t ir_version = 8;

void store(const Tensor& x, proto::TensorProto& stored) {
  stored.set_data_type(code_of(x.dtype()));
  for (const int64_t size : x.shape()) stored.add_dims(size);
  stored.mutable_raw_data()->assign(DenseBytes(x).view());
}

void store(const Graph::Input& port, proto::ValueInfoProto& stored) {
  stored.set_name(port.name);
  proto::TypeProto::Tensor& type = *stored.mutable_type()->mutable_tensor_type();
  type.set_elem_type(code_of(port.dtype));
  if (!port.shape.has_rank()) return;
  proto::TensorShapeProto& shape = *type.mutable_shape();
  for (const Dim& dim : port.shape.dims()) {
    auto& stored_dim = *shape.add_dim();
    if (!dim.is_free()) stored_dim.set_dim_value(dim.size);
    if (!dim.name.empty()) stored_dim.set_dim_param(dim.name);
  }
}

/// For the kinds of attribute that exported nodes have.
void store(const Attribute& value, proto::AttributeProto& stored) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    stored.set_type(proto::AttributeProto::INT);
    stored.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    stored.set_type(proto::AttributeProto::FLOAT);
    stored.set_f(static_cast<float>(*real));
  } else if (const auto* word = std::get_if<std::string>(&value)) {
    stored.set_type(proto::AttributeProto::STRING);
    stored.set_s(*word);
  } else if (const auto* list = std::get_if<Ints>(&value)) {
    stored.set_type(proto::AttributeProto::INTS);
    for (const int64_t entry : *list) stored.add_ints(entry);
  } else {
    stored.set_type(proto::AttributeProto::TENSOR);
    store(std::get<Tensor>(value), *stored.mutable_t());
  }
}

void store(const Body& body, proto::GraphProto& stored) {
  stored.set_name("main");
  for (const Graph::Input& port : body.inputs) store(port, *stored.add_input());
  for (const Graph::Input& port : body.outputs) store(port, *stored.add_output());
  for (const auto& [name, values] : body.initializers) {
    proto::TensorProto& initializer = *stored.add_initializer();
    initializer.set_name(name);
    store(values, initializer);
  }
  for (const NodeDef& def : body.nodes) {
    proto::NodeProto& node = *stored.add_node();
    node.set_op_type(def.op);
    node.set_name(def.name);
    for (const std::string& name : def.inputs) node.add_input(name);
    for (const std::string& name : def.outputs) node.add_output(name);
    for (const auto& [name, value] : def.attrs) {
      proto::AttributeProto& attr = *node.add_attribute();
      attr.set_name(name);
      store(value, attr);
    }
  }
}

}  // namespace

std::string serialized(const Tensor& x, const std::string& name) {
  proto::TensorProto stored;
  stored.set_name(name);
  store(x, stored);
  return stored.SerializeAsString();
}

std::string serialized(const Model& model) {
  proto::ModelProto stored;
  stored.set_ir_version(ir_version);
  stored.set_producer_name("subgrad");
  stored.set_producer_version(std::string(version()));
  stored.add_opset_import()->set_version(model.opset);
  store(model.body, *stored.mutable_graph());
  if (const size_t bytes = stored.ByteSizeLong(); bytes > INT_MAX) {
    unsupported("a file of ", bytes, " bytes, since protobuf holds at most ", INT_MAX);
  }
  return stored.SerializeAsString();
}

}  // namespace subgrad::detail::onnx
