#include <onnx/onnx_pb.h>

#include <cstring>
#include <fstream>
#include <limits>

#include "mutation.hpp"

namespace fuzz {
namespace {

namespace proto = ::ONNX_NAMESPACE;
using Attribute = proto::AttributeProto;

/// The names of ops, or of attributes and their choices, which fuzz/run.sh takes from the importer's source.
std::vector<std::string> words_in(const char* path) {
  std::vector<std::string> words{""};
  std::ifstream file(path);
  for (std::string word; file >> word;) words.push_back(word);
  return words;
}

class Mutator {
 public:
  Mutator(proto::ModelProto& model, Rng& rng) : model_(model), graph_(*model.mutable_graph()), rng_(rng) {}

  void change() {
    const size_t choice = rng_.below(16);
    if (choice == 0) {
      for (auto& opset : *model_.mutable_opset_import()) opset.set_version(1 + static_cast<int64_t>(rng_.below(27)));
    } else if (choice < 5 && graph_.input_size() > 0) {
      change(*any(*graph_.mutable_input()).mutable_type()->mutable_tensor_type());
    } else if (choice < 7 && graph_.initializer_size() > 0) {
      change(any(*graph_.mutable_initializer()));
    } else if (graph_.node_size() > 0) {
      change(any(*graph_.mutable_node()));
    }
  }

 private:
  template <class T>
  T& any(google::protobuf::RepeatedPtrField<T>& list) {
    return list.empty() ? *list.Add() : list[static_cast<int>(rng_.below(list.size()))];
  }

  void change(google::protobuf::RepeatedField<int64_t>& list) {
    const size_t choice = list.empty() ? 0 : rng_.below(5);
    if (choice == 0) return list.Add(rng_.integer());
    if (choice == 1) return list.RemoveLast();
    list[static_cast<int>(rng_.below(list.size()))] = rng_.integer();
  }

  void change(proto::TypeProto::Tensor& type) {
    const size_t choice = rng_.below(10);
    if (choice < 2) return type.set_elem_type(1 + static_cast<int>(rng_.below(16)));
    if (choice == 2) return type.clear_shape();
    auto& dims = *type.mutable_shape()->mutable_dim();
    if (choice == 3 && !dims.empty()) return dims.RemoveLast();
    (choice == 4 ? *dims.Add() : any(dims)).set_dim_value(rng_.integer());
  }

  void change(proto::TensorProto& tensor) {
    std::string& raw = *tensor.mutable_raw_data();
    if (tensor.data_type() == proto::TensorProto::INT64 && raw.size() >= 8 && rng_.below(3) != 0) {
      const int64_t value = rng_.integer();
      std::memcpy(&raw[rng_.below(raw.size() / 8) * 8], &value, 8);
      return;
    }
    const std::string name = tensor.name();
    tensor.Clear();
    tensor.set_name(name);
    const bool real = rng_.below(4) == 0;
    const auto count = static_cast<int64_t>(rng_.below(2) == 0 ? 1 : rng_.below(9));
    if (count != 1 || rng_.below(2) == 0) tensor.add_dims(count);
    tensor.set_data_type(real ? proto::TensorProto::FLOAT : proto::TensorProto::INT64);
    for (int64_t i = 0; i < count; ++i) real ? tensor.add_float_data(number()) : tensor.add_int64_data(rng_.integer());
  }

  void change(Attribute& attr) {
    if (attr.type() == Attribute::INT) attr.set_i(rng_.integer());
    if (attr.type() == Attribute::FLOAT) attr.set_f(number());
    if (attr.type() == Attribute::FLOATS) attr.add_floats(number());
    if (attr.type() == Attribute::INTS) change(*attr.mutable_ints());
    if (attr.type() == Attribute::TENSOR) change(*attr.mutable_t());
    if (attr.type() == Attribute::STRING) attr.set_s(rng_.among(rng_.below(8) == 0 ? ops() : words()));
  }

  void change(proto::NodeProto& node) {
    const size_t choice = rng_.below(16);
    if (choice == 0) return node.set_op_type(rng_.among(ops()));
    if (choice == 1) return node.add_output("more" + std::to_string(node.output_size()));
    if (choice == 2 && node.input_size() > 0) return node.mutable_input()->RemoveLast();
    if (choice < 6) {
      (rng_.below(2) == 0 ? *node.add_input() : any(*node.mutable_input())) = some_value();
    } else if (choice < 9 || node.attribute_size() == 0) {
      constexpr std::array types{Attribute::INT, Attribute::INT, Attribute::INTS, Attribute::FLOAT, Attribute::STRING};
      Attribute& attr = *node.add_attribute();
      attr.set_name(rng_.among(words()));
      attr.set_type(rng_.among(types));
      change(attr);
    } else {
      change(any(*node.mutable_attribute()));
    }
  }

  std::string some_value() {
    if (rng_.below(6) == 0) return "";
    if (rng_.below(2) == 0 && graph_.input_size() > 0) return any(*graph_.mutable_input()).name();
    proto::TensorProto& tensor = *graph_.add_initializer();
    tensor.set_name("new" + std::to_string(graph_.initializer_size()));
    change(tensor);
    return tensor.name();
  }

  float number() {
    using Float = std::numeric_limits<float>;
    constexpr std::array oddities{Float::quiet_NaN(), Float::infinity(), Float::max(), Float::denorm_min(), 0.5F};
    return rng_.below(3) == 0 ? rng_.among(oddities) : static_cast<float>(rng_.integer());
  }

  static const std::vector<std::string>& ops() {
    static const std::vector<std::string> names = words_in("onnx_ops");
    return names;
  }
  static const std::vector<std::string>& words() {
    static const std::vector<std::string> names = words_in("onnx_words");
    return names;
  }

  proto::ModelProto& model_;
  proto::GraphProto& graph_;
  Rng& rng_;
};

}  // namespace
}  // namespace fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  fuzz::Rng rng(seed);
  ONNX_NAMESPACE::ModelProto model;
  if (rng.below(8) != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    fuzz::Mutator(model, rng).change();
    if (model.ByteSizeLong() <= max_size) return model.SerializeWithCachedSizesToArray(data) - data;
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
