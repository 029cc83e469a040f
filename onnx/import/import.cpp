#include <subgrad/io/tensor_file.hpp>
#include <subgrad/onnx/import/builder.hpp>
#include <subgrad/onnx/import/node.hpp>

#include <algorithm>
#include <sstream>
#include <unordered_set>

namespace subgrad::detail::onnx {
namespace {

using Names = std::unordered_set<std::string>;

const Translation* find_translation(const std::string& op) {
  static const auto by_op = [] {
    std::unordered_map<std::string, Translation> found;
    for (const auto family :
         {math_translations, reduction_translations, shape_translations, index_translations, creation_translations,
          window_translations, resize_translations, layer_translations, sequence_translations, einsum_translations}) {
      for (const Translation& translation : family()) {
        std::istringstream ops(translation.ops);
        for (std::string name; ops >> name;) found.emplace(name, translation);
      }
    }
    return found;
  }();
  const auto found = by_op.find(op);
  return found != by_op.end() ? &found->second : nullptr;
}

/// Adds the names that some node computes with, as opposed to taking them as settings.
void find_operands(const Body& body, Names& operands) {
  for (const Graph::Input& output : body.outputs) operands.insert(output.name);
  for (size_t i = body.nodes.size(); i-- > 0;) {
    const NodeDef& node = body.nodes[i];
    // Exporters give equal initializers one tensor, and an Identity for each further use.
    if (node.op == "Identity" && !node.outputs.empty() && !operands.contains(node.outputs[0])) continue;
    const Translation* translation = find_translation(node.op);
    const size_t count = std::min(node.inputs.size(), translation ? translation->traits.first_setting : 0);
    operands.insert(node.inputs.begin(), node.inputs.begin() + static_cast<ptrdiff_t>(count));
    for (const auto& [name, value] : node.attrs) {
      if (const auto* branch = std::get_if<std::shared_ptr<const Body>>(&value)) find_operands(**branch, operands);
    }
  }
}

/// Says why `name` has no value when `user` reads it.
[[noreturn]] void fail_undefined(const Body& body, const NodeDef& user, const std::string& name) {
  std::unordered_map<std::string, const NodeDef*> makers;
  for (const NodeDef& node : body.nodes) {
    for (const std::string& output : node.outputs) makers.emplace(output, &node);
  }
  if (!makers.contains(name)) fail<IoError>("its input ", in_quotes(name), " is not defined");
  makers.erase("");
  for (std::vector<std::string> pending{name}; !pending.empty();) {
    const auto maker = makers.extract(pending.back());
    pending.pop_back();
    if (!maker) continue;
    if (maker.mapped() == &user) fail<IoError>("the graph has a cycle through ", in_quotes(name));
    pending.insert(pending.end(), maker.mapped()->inputs.begin(), maker.mapped()->inputs.end());
  }
  fail<IoError>("its input ", in_quotes(name),
                " comes from a later node, but ONNX nodes must be in order, with no cycle");
}

ValueList translate(const Translation& translation, Node node) {
  const DType dtype = node.optional(0) ? node[0].dtype() : DType::float32;
  const bool widen = translation.traits.widens && is_floating(dtype) && compute_dtype(dtype) != dtype;
  for (Value& input : node.inputs) {
    if (widen && input && is_floating(input.dtype())) input = cast(input, compute_dtype(input.dtype()));
  }
  ValueList results = translation.one != nullptr ? ValueList{translation.one(node)} : translation.many(node);
  for (Value& result : results) {
    if (widen && result && is_floating(result.dtype())) result = cast(result, dtype);
  }
  return results;
}

class Import {
 public:
  Import(const Model& model, const ModelLimits& limits)
      : model_(model), builder_(limits.values), lacking_(model.lacking) {
    if (model.opset > newest_opset)
      lacking_.insert(text("opset ", model.opset, ", since the newest is ", newest_opset));
    find_operands(model.body, operands_);
  }

  Graph graph() && {
    const Body& body = model_.body;
    if (lacking_.empty()) {
      for (const Graph::Input& input : body.inputs) define(input.name, builder_.add_input(input));
      const ValueList results = run(body);
      if (results.empty()) fail<IoError>("the model has no outputs");
      std::vector<std::pair<std::string, Value>> outputs;
      Names seen;
      for (size_t i = 0; i < results.size(); ++i) {
        if (seen.insert(body.outputs[i].name).second) outputs.emplace_back(body.outputs[i].name, results[i]);
      }
      if (lacking_.empty()) return builder_.graph(outputs);
    }
    for (const NodeDef& node : body.nodes) is_known_op(node);
    unsupported(listed(lacking_));
  }

 private:
  bool is_known_op(const NodeDef& node) {
    if (node.op == "If" || find_translation(node.op) != nullptr) return true;
    lacking_.insert("op " + in_quotes(node.op));
    return false;
  }

  /// None stands for a value that could not be translated.
  void define(const std::string& name, Value value) {
    if (!values_.emplace(name, value).second) fail<IoError>(in_quotes(name), " is defined twice");
    // The names inside a branch end with it.
    if (!branch_names_.empty()) return branch_names_.back().push_back(name);
    if (value) builder_.name(value, name);
  }

  ValueList run(const Body& body) {
    for (const auto& [name, values] : body.initializers) {
      const bool trained = is_floating(values.dtype()) && operands_.contains(name);
      if (values_.contains(name)) fail<IoError>(in_quotes(name), " is defined twice");
      define(name, trained ? builder_.add_parameter(name, values) : constant(values));
    }
    for (size_t i = 0; i < body.nodes.size(); ++i) {
      const NodeDef& def = body.nodes[i];
      try {
        run_node(body, def);
      } catch (const Error& error) {
        fail<IoError>("node ", def.name.empty() ? text(i) : in_quotes(def.name), " of op ", in_quotes(def.op), ": ",
                      error.what());
      }
    }
    ValueList results;
    for (const Graph::Input& output : body.outputs) {
      if (!values_.contains(output.name)) fail<IoError>("the output ", in_quotes(output.name), " is not defined");
      results.push_back(values_.at(output.name));
    }
    return results;
  }

  void run_node(const Body& body, const NodeDef& def) {
    Node node{def, model_.opset, {}};
    bool possible = is_known_op(def);
    for (const std::string& name : def.inputs) {
      if (!name.empty() && !values_.contains(name)) fail_undefined(body, def, name);
      node.inputs.push_back(name.empty() ? Value() : values_.at(name));
      possible = possible && (name.empty() || node.inputs.back());
    }
    if (def.outputs.empty()) fail<IoError>("it has no outputs");
    ValueList results(def.outputs.size());
    try {
      if (possible) results = node.is("If") ? run_branch(node) : translate(*find_translation(def.op), node);
    } catch (const OnnxUnsupportedError& error) {
      lacking_.insert(text("op ", in_quotes(def.op), " ", error.what()));
    }
    for (size_t i = 0; i < def.outputs.size(); ++i) {
      if (!node.wants(i)) continue;
      if (i >= results.size()) fail<IoError>("it names ", def.outputs.size(), " outputs, but has ", results.size());
      define(def.outputs[i], results[i]);
    }
  }

  ValueList run_branch(const Node& node) {
    const Ints condition = node[0].known("a condition");
    if (condition.size() != 1) fail<IoError>("its condition has ", condition.size(), " elements");
    branch_names_.emplace_back();
    ValueList results = run(*node.get<std::shared_ptr<const Body>>(condition[0] != 0 ? "then_branch" : "else_branch"));
    for (const std::string& name : branch_names_.back()) values_.erase(name);
    branch_names_.pop_back();
    return results;
  }

  const Model& model_;
  Builder builder_;
  std::set<std::string> lacking_;
  Names operands_;
  std::unordered_map<std::string, Value> values_;
  std::vector<std::vector<std::string>> branch_names_;
};

}  // namespace

Graph import_model(const Model& model, const ModelLimits& limits) { return Import(model, limits).graph(); }

}  // namespace subgrad::detail::onnx
