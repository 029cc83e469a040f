#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/io/paths.hpp>
#include <subgrad/io/tensor_file.hpp>
#include <subgrad/onnx/facts.hpp>
#include <subgrad/onnx/model.hpp>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <bit>
#include <climits>

namespace subgrad::detail::onnx {
namespace {

namespace proto = ::ONNX_NAMESPACE;

static_assert(std::endian::native == std::endian::little, "raw_data is copied as it lies");

void parse(const std::string& path, const ModelLimits& limits, const char* what,
           google::protobuf::MessageLite& message) {
  const TensorFile file(what, path);
  const Limit limit = limits.file.most < INT_MAX ? limits.file : Limit{INT_MAX, "bytes that protobuf can read"};
  if (file.size() > limit.most) fail<IoError>("the file's ", file.size(), " bytes are above ", limit);
  try {
    if (message.ParseFromString(file.bytes(0, file.size()))) return;
  } catch (const std::bad_alloc&) {
    message.Clear();
    fail<IoError>("out of memory for the file's ", file.size(), " bytes");
  }
  fail<IoError>("the file is not an ", what, ", or is cut short, or nests deeper than protobuf's limit of 100 levels");
}

int64_t byte_count(const std::string& digits) {
  const int64_t count = number_in<int64_t>(digits).value_or(-1);
  if (count < 0) fail<IoError>(in_quotes(digits), " is not a count of bytes");
  return count;
}

template <class T>
Tensor from_field(const google::protobuf::RepeatedField<T>& field, const Shape& shape) {
  if (field.size() != numel(shape)) fail<IoError>("its ", field.size(), " values do not fill shape ", shape);
  return tensor_from(field.data(), field.size(), dtype_of<T>, shape);
}

/// For a tensor whose values are in the field of their type.
Tensor from_fields(const proto::TensorProto& stored, DType dtype, const Shape& shape) {
  if (dtype == DType::float32) return from_field(stored.float_data(), shape);
  if (dtype == DType::float64) return from_field(stored.double_data(), shape);
  if (dtype == DType::int64) return from_field(stored.int64_data(), shape);
  const Tensor wide = from_field(stored.int32_data(), shape);
  if (!is_floating(dtype)) return dense(wide, dtype);
  const Tensor bits = dense(wide, DType::int16);
  return tensor_from(bits.data<int16_t>(), bits.numel(), dtype, shape);
}

/// Whether an axis has one of the names that exporters give to any size that they do not know, such as "-1", "?" or
/// "None". To keep such a name would tie the axes that share it.
bool means_unknown(const std::string& name) {
  const std::string word = lower_case(name);
  const auto is_letter = [](unsigned char c) { return (c >= 'a' && c <= 'z') || c >= 0x80; };
  return std::ranges::none_of(word, is_letter) || is_among(word, "none null nan n/a unk unknown undefined dynamic any");
}

PartialShape read_shape(const proto::TypeProto::Tensor& type) {
  if (!type.has_shape()) return unknown_rank;
  std::vector<Dim> dims;
  for (const auto& dim : type.shape().dim()) {
    dims.push_back(!means_unknown(dim.dim_param())
                       ? Dim(dim.dim_param())
                       : Dim(dim.has_dim_value() ? std::max(dim.dim_value(), any_size) : any_size));
  }
  return dims;
}

/// Only the inputs of the main graph must state their type.
Graph::Input read_port(const proto::ValueInfoProto& port) {
  const proto::TypeProto& type = port.type();
  if (type.has_sequence_type()) unsupported("sequences");
  if (type.has_map_type()) unsupported("maps");
  if (type.has_optional_type()) unsupported("optional values");
  if (type.has_sparse_tensor_type()) unsupported("sparse tensors");
  if (type.tensor_type().elem_type() == 0) return {port.name(), unknown_rank, {}};
  return {port.name(), read_shape(type.tensor_type()), dtype_of_code(type.tensor_type().elem_type())};
}

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

// The numbers of fields that are newer than some of the `onnx` libraries that we build with.
constexpr int node_overload_field = 8;
constexpr int function_defaults_field = 11;
constexpr int function_overload_field = 13;

/// The bytes of each string or message in a field, whether or not the library knows that field.
std::vector<std::string> field_of(const google::protobuf::MessageLite& message, int number) {
  using Wire = google::protobuf::internal::WireFormatLite;
  const std::string bytes = message.SerializeAsString();
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  std::vector<std::string> entries;
  while (const uint32_t tag = stream.ReadTag()) {
    const bool is_wanted = tag == Wire::MakeTag(number, Wire::WIRETYPE_LENGTH_DELIMITED);
    if (!(is_wanted ? Wire::ReadBytes(&stream, &entries.emplace_back()) : Wire::SkipField(&stream, tag))) break;
  }
  return entries;
}

std::string op_name(const std::string& domain, const std::string& name, const google::protobuf::MessageLite& message,
                    int overload_field) {
  if (is_default_domain(domain)) return name;
  const std::vector<std::string> overloads = field_of(message, overload_field);
  return domain + "." + name + (overloads.empty() || overloads.back().empty() ? "" : ":" + overloads.back());
}

/// Nothing if the default domain is not among them.
std::optional<int64_t> default_opset(const google::protobuf::RepeatedPtrField<proto::OperatorSetIdProto>& imports) {
  std::optional<int64_t> opset;
  for (const auto& imported : imports) {
    if (is_default_domain(imported.domain())) opset = imported.version();
  }
  return opset;
}

class Reader {
 public:
  Reader(std::string path, const ModelLimits& limits) : path_(std::move(path)), tensors_{limits.tensors} {}

  Tensor read(const proto::TensorProto& stored) {
    const DType dtype = dtype_of_code(stored.data_type());
    try {
      const Shape shape(std::span(stored.dims().data(), stored.dims().size()));
      const int64_t bytes = numel(shape) * item_size(dtype);
      if (!tensors_.admits(bytes)) fail<IoError>("its shape ", shape, " takes the tensors above ", tensors_.limit);
      if (stored.data_location() == proto::TensorProto::EXTERNAL) return read_external(stored, {dtype, shape});
      if (!stored.has_raw_data()) return from_fields(stored, dtype, shape);
      const std::string& raw = stored.raw_data();
      if (std::ssize(raw) != bytes)
        fail<IoError>("it has ", raw.size(), " bytes, but ", dtype, shape, " takes ", bytes);
      // A bool may be any byte here, and only 0 or 1 in a tensor.
      return dense(tensor_from(raw.data(), numel(shape), dtype == DType::boolean ? DType::uint8 : dtype, shape), dtype);
    } catch (const Error& error) {
      fail<IoError>("tensor ", in_quotes(stored.name()), ": ", error.what());
    }
  }

  Body read(const proto::GraphProto& graph) {
    Body body;
    std::set<std::string> initialized;
    for (const proto::TensorProto& stored : graph.initializer()) {
      if (!initialized.insert(stored.name()).second) fail<IoError>(in_quotes(stored.name()), " is defined twice");
      unless_lacking([&] { body.initializers.add(stored.name(), read(stored)); });
    }
    if (graph.sparse_initializer_size() > 0) lacking.insert("sparse tensors");
    for (const proto::ValueInfoProto& port : graph.input()) {
      unless_lacking([&] { body.inputs.push_back(read_port(port)); });
    }
    for (const proto::ValueInfoProto& port : graph.output()) {
      unless_lacking([&] { body.outputs.push_back(read_port(port)); });
    }
    for (const proto::NodeProto& node : graph.node()) body.nodes.push_back(read(node));
    return body;
  }

  Function read(const proto::FunctionProto& stored) {
    Function function{
        {stored.input().begin(), stored.input().end()}, {stored.output().begin(), stored.output().end()}, {}};
    for (const proto::NodeProto& node : stored.node()) function.nodes.push_back(read(node));
    for (const std::string& bytes : field_of(stored, function_defaults_field)) {
      proto::AttributeProto attr;
      if (!attr.ParseFromString(bytes))
        fail<IoError>("the function ", in_quotes(stored.name()), " has a broken default");
      unless_lacking([&] { function.defaults.emplace(attr.name(), read(attr)); });
    }
    return function;
  }

  std::set<std::string> lacking;

 private:
  template <class F>
  void unless_lacking(F read_part) {
    try {
      read_part();
    } catch (const OnnxUnsupportedError& error) {
      lacking.insert(error.what());
    }
  }

  NodeDef read(const proto::NodeProto& node) {
    NodeDef def{op_name(node.domain(), node.op_type(), node, node_overload_field),
                {node.input().begin(), node.input().end()},
                {node.output().begin(), node.output().end()},
                {},
                node.name()};
    for (const proto::AttributeProto& attr : node.attribute()) {
      unless_lacking([&] { def.attrs.emplace(attr.name(), read(attr)); });
    }
    return def;
  }

  Attribute read(const proto::AttributeProto& attr) {
    if (!attr.ref_attr_name().empty()) return AttributeReference{attr.ref_attr_name()};
    switch (attr.type()) {
      case proto::AttributeProto::INT:
        return attr.i();
      case proto::AttributeProto::FLOAT:
        return double{attr.f()};
      case proto::AttributeProto::STRING:
        return attr.s();
      case proto::AttributeProto::INTS:
        return Ints(std::span(attr.ints().data(), attr.ints().size()));
      case proto::AttributeProto::FLOATS:
        return std::vector<double>(attr.floats().begin(), attr.floats().end());
      case proto::AttributeProto::STRINGS:
        return std::vector<std::string>(attr.strings().begin(), attr.strings().end());
      case proto::AttributeProto::TENSOR:
        return read(attr.t());
      case proto::AttributeProto::GRAPH:
        return std::make_shared<const Body>(read(attr.g()));  // protobuf has bounded the depth
      case proto::AttributeProto::UNDEFINED:
        fail<IoError>("the attribute ", in_quotes(attr.name()), " has no type");
      default:
        unsupported("attributes of type ", proto::AttributeProto::AttributeType_Name(attr.type()));
    }
  }

  Tensor read_external(const proto::TensorProto& stored, StoredTensor place) const {
    std::string location;
    for (const auto& entry : stored.external_data()) {
      if (entry.key() == "location") location = entry.value();
      if (entry.key() == "offset") place.offset = byte_count(entry.value());
      if (entry.key() == "length" && byte_count(entry.value()) != place.bytes()) {
        fail<IoError>("it has ", entry.value(), " bytes, but ", place.dtype, place.shape, " takes ", place.bytes());
      }
    }
    const TensorFile file("external data", path_beside(path_, location));
    if (place.bytes() > file.size() - place.offset) {
      file.refuse("has ", file.size(), " bytes, too few for ", place.bytes(), " at offset ", place.offset);
    }
    return file.read(place);
  }

  std::string path_;
  Tally tensors_;
};

}  // namespace

Model read_model(const std::string& path, const ModelLimits& limits) {
  proto::ModelProto stored;
  parse(path, limits, "ONNX model", stored);
  if (!stored.has_graph()) fail<IoError>("the file is not an ONNX model: it has no graph");
  if (stored.opset_import().empty() && stored.ir_version() >= 3)
    fail<IoError>("the model does not say which opset it uses");
  // A model may leave the default domain to its functions. Otherwise their ops must mean the same in both opsets.
  std::optional<int64_t> stated = default_opset(stored.opset_import());
  for (const proto::FunctionProto& function : stored.functions()) {
    if (!stated) stated = default_opset(function.opset_import());
  }
  const int64_t opset = stated.value_or(1);
  if (opset < 1) fail<IoError>("there is no opset ", opset);
  Reader reader(path, limits);
  Body body = reader.read(stored.graph());
  std::map<std::string, Function> functions;
  for (const proto::FunctionProto& function : stored.functions()) {
    const std::string name = op_name(function.domain(), function.name(), function, function_overload_field);
    if (!functions.emplace(name, reader.read(function)).second)
      fail<IoError>("the function ", in_quotes(name), " is defined twice");
  }
  // Before version 4 every initializer had to be listed as an input, so that does not make it one.
  if (stored.ir_version() < 4)
    std::erase_if(body.inputs, [&](const Graph::Input& input) { return body.initializers.contains(input.name); });
  for (const proto::ValueInfoProto& port : stored.graph().input()) {
    if (reader.lacking.empty() && port.type().tensor_type().elem_type() == 0)
      fail<IoError>("the input ", in_quotes(port.name()), " has no dtype");
  }
  return {opset, std::move(body), std::move(reader.lacking), std::move(functions)};
}

Tensor read_tensor(const std::string& path, const ModelLimits& limits) {
  proto::TensorProto stored;
  parse(path, limits, "ONNX tensor", stored);
  return Reader(path, limits).read(stored);
}

}  // namespace subgrad::detail::onnx
