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
          window_translations, resize_translations, layer_translations, sequence_translations, linalg_translations}) {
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

/// The names that the inputs, the initializers and the nodes of a body define, without those in its branches.
Names defined_names(const Body& body) {
  Names names;
  for (const Graph::Input& input : body.inputs) names.insert(input.name);
  for (const auto& [name, values] : body.initializers) names.insert(name);
  for (const NodeDef& node : body.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  return names;
}

/// The names that some node computes with, as opposed to taking them as settings.
Names find_operands(const Body& body) {
  Names operands;
  for (const Graph::Input& output : body.outputs) operands.insert(output.name);
  for (size_t i = body.nodes.size(); i-- > 0;) {
    const NodeDef& node = body.nodes[i];
    // Exporters give equal initializers one tensor, and an Identity for each further use.
    if (node.op == "Identity" && !node.outputs.empty() && !operands.contains(node.outputs[0])) continue;
    const Translation* translation = find_translation(node.op);
    const size_t count = std::min(node.inputs.size(), translation ? translation->traits.first_setting : 0);
    operands.insert(node.inputs.begin(), node.inputs.begin() + static_cast<ptrdiff_t>(count));
    for (const auto& [name, value] : node.attrs) {
      const auto* branch = std::get_if<std::shared_ptr<const Body>>(&value);
      if (branch == nullptr) continue;
      Names outer = find_operands(**branch);
      for (const std::string& own : defined_names(**branch)) outer.erase(own);
      operands.merge(outer);
    }
  }
  return operands;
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
  /// The initializers that `optional` names may be fed. Any other keeps its value, even if it is an input.
  Import(const Model& model, const ModelLimits& limits, std::span<const Graph::Input> optional)
      : model_(model), builder_(limits.values), lacking_(model.lacking), taken_(defined_names(model.body)) {
    if (model.opset > newest_opset)
      lacking_.insert(text("opset ", model.opset, ", since the newest is ", newest_opset));
    for (const Graph::Input& input : model.body.inputs) inputs_[input.name] = nullptr;
    for (const Graph::Input& input : optional) inputs_[input.name] = &input;
  }

  Graph graph() && {
    const Body& body = model_.body;
    if (lacking_.empty()) {
      for (const Graph::Input& input : body.inputs) {
        if (!body.initializers.contains(input.name)) define(input.name, builder_.add_input(input));
      }
      const ValueList results = run(body);
      if (results.empty()) fail<IoError>("the model has no outputs");
      std::vector<std::pair<std::string, Value>> outputs;
      Names seen;
      for (size_t i = 0; i < results.size(); ++i) {
        if (seen.insert(body.outputs[i].name).second) outputs.emplace_back(body.outputs[i].name, results[i]);
      }
      if (lacking_.empty()) return builder_.graph(outputs);
    }
    list_unknown_ops(body);
    unsupported(listed(lacking_));
  }

 private:
  bool is_known_op(const NodeDef& node) {
    if (node.op == "If" || find_translation(node.op) != nullptr) return true;
    lacking_.insert("op " + in_quotes(node.op));
    return false;
  }

  void list_unknown_ops(const Body& body) {
    for (const NodeDef& node : body.nodes) {
      is_known_op(node);
      for (const auto& [name, value] : node.attrs) {
        if (const auto* inner = std::get_if<std::shared_ptr<const Body>>(&value)) list_unknown_ops(**inner);
      }
    }
  }

  bool in_branch() const { return scopes_.size() > 1; }

  /// Null if the name is not defined here.
  const Value* find(const std::string& name) const {
    for (size_t i = scopes_.size(); i-- > 0;) {
      if (const auto found = scopes_[i].find(name); found != scopes_[i].end()) return &found->second;
    }
    return nullptr;
  }

  /// None stands for a value that could not be translated.
  void define(const std::string& name, Value value) {
    if (!scopes_.back().emplace(name, value).second) fail<IoError>(in_quotes(name), " is defined twice");
    if (value && !in_branch()) builder_.name(value, name);
  }

  Value initializer(const std::string& name, const Tensor& values, bool trained) {
    const bool is_input = !in_branch() && inputs_.contains(name);
    if (is_input && inputs_.at(name) != nullptr) return builder_.add_optional_input(*inputs_.at(name), values, trained);
    // With its name in the graph, a run can say that it cannot be fed.
    if (!trained) return is_input ? builder_.add_named_constant(name, values) : constant(values);
    // A graph has one scope, so the parameter of a branch gets a number if its name is in use elsewhere.
    std::string unique = name;
    while (in_branch() && !taken_.insert(unique).second) unique = text(name, "_", ++renamed_);
    return builder_.add_parameter(unique, values);
  }

  ValueList run(const Body& body) {
    const Names operands = find_operands(body);
    for (const auto& [name, values] : body.initializers)
      define(name, initializer(name, values, is_floating(values.dtype()) && operands.contains(name)));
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
      const Value* result = find(output.name);
      if (result == nullptr) fail<IoError>("the output ", in_quotes(output.name), " is not defined");
      results.push_back(*result);
    }
    return results;
  }

  void run_node(const Body& body, const NodeDef& def) {
    Node node{def, model_.opset, {}};
    bool possible = is_known_op(def);
    for (const std::string& name : def.inputs) {
      if (!name.empty() && find(name) == nullptr) fail_undefined(body, def, name);
      node.inputs.push_back(name.empty() ? Value() : *find(name));
      possible = possible && (name.empty() || node.inputs.back());
    }
    if (def.outputs.empty()) fail<IoError>("it has no outputs");
    ValueList results(def.outputs.size());
    try {
      if (possible) results = node.is("If") ? run_if(node) : translate(*find_translation(def.op), node);
    } catch (const OnnxUnsupportedError& error) {
      lacking_.insert(text("op ", in_quotes(def.op), " ", error.what()));
    }
    for (size_t i = 0; i < def.outputs.size(); ++i) {
      if (!node.wants(i)) continue;
      if (i >= results.size()) fail<IoError>("it names ", def.outputs.size(), " outputs, but has ", results.size());
      // Only an initializer may hide a name from outside its branch.
      if (find(def.outputs[i]) != nullptr) fail<IoError>(in_quotes(def.outputs[i]), " is defined twice");
      define(def.outputs[i], results[i]);
    }
  }

  ValueList run_branch(const Node& node, bool condition) {
    scopes_.emplace_back();
    ValueList results = run(*node.get<std::shared_ptr<const Body>>(condition ? "then_branch" : "else_branch"));
    scopes_.pop_back();
    return results;
  }

  /// The steps of both branches join the graph, and a run computes only those that the chosen values need.
  ValueList run_if(const Node& node) {
    if (node[0].is_known()) {
      const Ints condition = node[0].known("a condition");
      if (condition.size() != 1) fail<IoError>("its condition has ", condition.size(), " elements");
      return run_branch(node, condition[0] != 0);
    }
    ValueList results = run_branch(node, true);
    const ValueList others = run_branch(node, false);
    if (results.size() != others.size())
      fail<IoError>("one branch has ", results.size(), " outputs, and the other ", others.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const Value first = std::exchange(results[i], {});
      if (!first || !others[i]) continue;
      if (first.dtype() != others[i].dtype())
        fail<IoError>("output ", i, " is ", first.dtype(), " in one branch, and ", others[i].dtype(), " in the other");
      results[i] = call("if", {node[0], first, others[i]});
    }
    return results;
  }

  const Model& model_;
  Builder builder_;
  std::set<std::string> lacking_;
  /// Null for an input that is not optional.
  std::unordered_map<std::string, const Graph::Input*> inputs_;
  Names taken_;
  int64_t renamed_ = 0;
  /// The values of the main graph, and then those of each branch that is being translated.
  std::vector<std::unordered_map<std::string, Value>> scopes_{1};
};

/// Some nodes can be translated only for a known value, such as the axes of some ops, so not every initializer that
/// is an input can be left open to a feed. This finds the others by bisection.
Graph import_with_some_optional(const Model& model, const ModelLimits& limits, std::vector<Graph::Input> offered) {
  constexpr size_t most_attempts = 64;
  Graph graph = Import(model, limits, {}).graph();
  const auto is_parameter = [&](const Graph::Input& input) { return graph.parameters().contains(input.name); };
  const auto constants = std::stable_partition(offered.begin(), offered.end(), is_parameter);
  std::vector<std::span<const Graph::Input>> groups{{offered.begin(), constants}, {constants, offered.end()}};
  for (size_t i = 0; i < std::min(groups.size(), most_attempts); ++i) {
    const std::span<const Graph::Input> group = groups[i];
    std::vector<Graph::Input> optional = graph.optional_inputs();
    optional.insert(optional.end(), group.begin(), group.end());
    try {
      if (!group.empty()) graph = Import(model, limits, optional).graph();
    } catch (const Error&) {
      if (group.size() > 1)
        groups.insert(groups.end(), {group.first(group.size() / 2), group.subspan(group.size() / 2)});
    }
  }
  return graph;
}

}  // namespace

Graph import_model(const Model& model, const ModelLimits& limits) {
  if (!model.functions.empty()) return import_model(without_functions(model, limits), limits);
  std::vector<Graph::Input> offered = model.body.inputs;
  std::erase_if(offered, [&](const Graph::Input& input) { return !model.body.initializers.contains(input.name); });
  try {
    return Import(model, limits, offered).graph();
  } catch (const Error&) {
    if (offered.empty()) throw;
  }
  return import_with_some_optional(model, limits, std::move(offered));
}

}  // namespace subgrad::detail::onnx
