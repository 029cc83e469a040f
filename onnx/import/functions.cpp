// Writes out the calls of a model's own functions, so that the rest of the import meets only ops.

#include <subgrad/io/tensor_file.hpp>
#include <subgrad/onnx/model.hpp>

#include <algorithm>
#include <unordered_map>

namespace subgrad::detail::onnx {
namespace {

/// Bounds the stack. It counts calls and branches alike.
constexpr Limit depth_limit{200, "levels"};

/// What the names and the attributes in a function stand for in one call of it.
struct Frame {
  const Function& function;
  const NodeDef& call;
  const Frame* caller;
  /// Goes before each name that is the function's own.
  std::string prefix;
  /// For its inputs and outputs. An input that was left out stands for the empty name.
  std::unordered_map<std::string, std::string> names = {};
};

std::string renamed(const std::string& name, const Frame* frame) {
  if (frame == nullptr || name.empty()) return name;
  const auto found = frame->names.find(name);
  return found != frame->names.end() ? found->second : frame->prefix + name;
}

/// About the memory of a copy. Tensors and bodies are shared.
int64_t bytes_of(const Attribute& value) {
  if (const auto* word = std::get_if<std::string>(&value)) return std::ssize(*word);
  if (const auto* list = std::get_if<Ints>(&value)) return 8 * std::ssize(*list);
  if (const auto* list = std::get_if<std::vector<double>>(&value)) return 8 * std::ssize(*list);
  int64_t bytes = 0;
  if (const auto* words = std::get_if<std::vector<std::string>>(&value)) {
    for (const std::string& word : *words) bytes += 32 + std::ssize(word);
  }
  return bytes;
}

class Inliner {
 public:
  Inliner(const Model& model, const ModelLimits& limits) : model_(model), nodes_{limits.values}, bytes_{limits.file} {}

  Body written_out(const Body& body, const Frame* frame) {
    const auto ports = [&](std::vector<Graph::Input> all) {
      for (Graph::Input& port : all) port.name = name_in(frame, port.name);
      return all;
    };
    Body result{ports(body.inputs), ports(body.outputs), {}, {}};
    for (const auto& [name, values] : body.initializers) result.initializers.add(name_in(frame, name), values);
    add_nodes(body.nodes, frame, result.nodes);
    return result;
  }

 private:
  /// A few calls, each of a function that makes a few more, can stand for a model of any size.
  void count_copy(const Frame* frame, int64_t bytes) {
    if (frame != nullptr && !bytes_.admits(bytes + 64))
      fail<IoError>("with its functions written out, the model is above ", bytes_.limit);
  }

  std::string name_in(const Frame* frame, const std::string& name) {
    std::string result = renamed(name, frame);
    count_copy(frame, std::ssize(result));
    return result;
  }

  /// Nothing for a reference to an attribute that is neither given nor has a default.
  std::optional<Attribute> attribute_in(const Frame* frame, const Attribute& value) {
    if (const auto* branch = std::get_if<std::shared_ptr<const Body>>(&value))
      return std::make_shared<const Body>(written_out(**branch, frame));
    const auto* reference = std::get_if<AttributeReference>(&value);
    if (reference == nullptr) return value;
    if (frame == nullptr)
      fail<IoError>("a node outside any function refers to the attribute ", in_quotes(reference->name));
    for (const Attributes* attrs : {&frame->call.attrs, &frame->function.defaults}) {
      const auto found = attrs->find(reference->name);
      if (found == attrs->end()) continue;
      // Its nodes would be shared, and so escape the count.
      if (std::holds_alternative<std::shared_ptr<const Body>>(found->second))
        unsupported("a graph as an attribute of a function");
      return found->second;
    }
    return std::nullopt;
  }

  void add_nodes(const std::vector<NodeDef>& nodes, const Frame* frame, std::vector<NodeDef>& result) {
    const ScopedValue<int64_t> deeper(depth_, depth_ + 1);
    if (depth_ > depth_limit.most) fail<IoError>("the nesting of its functions is above ", depth_limit);
    for (const NodeDef& node : nodes) {
      if (frame != nullptr && !nodes_.admits(1))
        fail<IoError>("with its functions written out, the model is above ", nodes_.limit);
      NodeDef own{node.op, {}, {}, {}, frame != nullptr ? frame->prefix + node.name : node.name};
      count_copy(frame, std::ssize(own.op) + std::ssize(own.name));
      for (const std::string& name : node.inputs) own.inputs.push_back(name_in(frame, name));
      for (const std::string& name : node.outputs) own.outputs.push_back(name_in(frame, name));
      for (const auto& [name, value] : node.attrs) {
        std::optional<Attribute> resolved = attribute_in(frame, value);
        count_copy(frame, std::ssize(name) + (resolved ? bytes_of(*resolved) : 0));
        if (resolved) own.attrs.emplace(name, std::move(*resolved));
      }
      const auto function = model_.functions.find(own.op);
      function != model_.functions.end() ? add_call(function->second, own, frame, result)
                                         : result.push_back(std::move(own));
    }
  }

  void add_call(const Function& function, const NodeDef& call, const Frame* caller, std::vector<NodeDef>& result) {
    for (const Frame* outer = caller; outer != nullptr; outer = outer->caller) {
      if (&outer->function == &function) fail<IoError>("the function ", in_quotes(call.op), " calls itself");
    }
    if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size()) {
      fail<IoError>("the function ", in_quotes(call.op), " has ", function.inputs.size(), " inputs and ",
                    function.outputs.size(), " outputs, but a call names ", call.inputs.size(), " and ",
                    call.outputs.size());
    }
    Frame frame{function, call, caller, text(call.op, "#", ++calls_, "/")};
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      count_copy(&frame, std::ssize(function.inputs[i]));
      frame.names.emplace(function.inputs[i], i < call.inputs.size() ? call.inputs[i] : "");
    }
    // An output that is an input too, or that is listed twice, has a name already.
    std::vector<NodeDef> copies;
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i].empty()) continue;
      count_copy(&frame, std::ssize(function.outputs[i]));
      const auto [entry, is_new] = frame.names.emplace(function.outputs[i], call.outputs[i]);
      if (!is_new) copies.push_back({"Identity", {name_in(&frame, entry->first)}, {call.outputs[i]}});
    }
    add_nodes(function.nodes, &frame, result);
    std::ranges::move(copies, std::back_inserter(result));
  }

  const Model& model_;
  Tally nodes_;
  Tally bytes_;
  int64_t depth_ = 0;
  int64_t calls_ = 0;
};

}  // namespace

Model without_functions(const Model& model, const ModelLimits& limits) {
  return {model.opset, Inliner(model, limits).written_out(model.body, nullptr), model.lacking};
}

}  // namespace subgrad::detail::onnx
