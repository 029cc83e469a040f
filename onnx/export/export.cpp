#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/op_parts.hpp>
#include <subgrad/onnx/export/symbol.hpp>

#include <algorithm>

namespace subgrad::detail::onnx {
namespace {

const Export* find_export(const std::string& op) {
  static const Exports all = [] {
    Exports exports;
    for (const auto family : {math_exports, activation_exports, reduction_exports, shape_exports, index_exports,
                              creation_exports, layer_exports, spatial_exports, linalg_exports}) {
      for (const Export& entry : family()) exports.push_back(entry);
    }
    return exports;
  }();
  const auto found = std::ranges::find_if(all, [&](const Export& entry) { return is_among(op, entry.ops); });
  return found != all.end() ? &*found : nullptr;
}

DType work_dtype(Work work, const Step& step, const Facts& facts) {
  DType dtype = facts.at(step.outputs[0]).dtype;
  if (work == Work::inputs) {
    dtype = DType::boolean;
    for (const std::string& input : step.inputs) dtype = promote(dtype, facts.at(input).dtype);
  }
  return work == Work::result || (work == Work::direct && dtype == DType::float16) ? dtype : compute_dtype(dtype);
}

void emit(Emitter& emitter, const Step& step, const Facts& facts) {
  const Export* entry = find_export(step.op);
  if (entry == nullptr) unsupported("at all");
  for (const LinkedAttr& link : step.linked_attrs) {
    if (!is_among(link.name, entry->links)) unsupported("with \"", link.name, "\" from a tensor");
  }
  const size_t first_node = emitter.nodes.size();
  const Call call{emitter, step, facts, partial_call(step, facts).attrs, work_dtype(entry->work, step, facts)};
  Symbols results = entry->one != nullptr ? Symbols{entry->one(call)} : entry->many(call);
  if (results.size() < step.outputs.size()) {
    fail<ValueError>(step.op, ": the step names ", step.outputs.size(), " outputs, but the op gives ", results.size());
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    emitter.rename(cast(results[i], facts.at(step.outputs[i]).dtype), step.outputs[i], first_node);
  }
}

/// The graph, as it is being prepared for export.
struct Prepared {
  const Graph& graph;
  Facts& facts;
  std::vector<Step>& steps;
  NamedTensors& constants;
};

/// Adds the step, or if it has no export but is made of other ops, those.
void add_exportable(Step step, const Prepared& prepared) {
  add_facts(step, prepared.facts);
  const auto is_taken = [&](const std::string& name) {
    return prepared.graph.contains(name) || prepared.facts.contains(name);
  };
  const bool needs_parts = find_export(step.op) == nullptr && step_op(step.op).exports;
  std::optional<OpParts> parts =
      needs_parts ? parts_of(step, partial_call(step, prepared.facts), is_taken) : std::nullopt;
  if (!parts) return prepared.steps.push_back(std::move(step));
  for (const auto& [name, values] : parts->constants) {
    prepared.constants.add(name, values);
    prepared.facts[name] = fact_of(values);
  }
  for (Step& part : parts->steps) add_exportable(std::move(part), prepared);
  for (size_t i = 0; i < step.outputs.size(); ++i)
    prepared.steps.push_back({"clone", {parts->results[i]}, {step.outputs[i]}});
}

PartialShape declared(const Fact& fact) { return fact.shape ? PartialShape(*fact.shape) : PartialShape(unknown_rank); }

}  // namespace

Model export_graph(const Graph& graph) {
  if (graph.outputs().empty()) fail<ValueError>("write_onnx: the graph has no outputs");
  Model model;
  Facts facts;
  model.body.inputs = graph.inputs();
  for (const Graph::Input& input : graph.inputs()) facts[input.name] = fact_of(input.shape, input.dtype);
  for (const auto& [name, values] : graph.constants()) facts[name] = fact_of(values);
  for (const auto& [name, values] : graph.parameters()) facts[name] = {values.dtype(), values.shape()};

  std::unordered_set<std::string> results;
  for (const Graph::Output& output : graph.outputs()) results.insert(output.value);
  std::vector<Step> steps = graph.steps();
  keep_needed(steps, results);
  NamedTensors constants = graph.constants();
  for (Step& step : std::exchange(steps, {})) add_exportable(std::move(step), {graph, facts, steps, constants});
  // What only gave an attribute its value may be needed no more.
  const std::unordered_set<std::string> needed = keep_needed(steps, results);

  // As in an import, the initializers are what can be trained.
  Emitter emitter(graph, facts);
  for (const auto& [name, values] : graph.parameters()) {
    if (needed.contains(name)) model.body.initializers.add(name, values);
  }
  // The nodes are written for the stored shapes, and for the values of the constants.
  for (const Graph::Input& input : graph.optional_inputs()) {
    if (model.body.initializers.contains(input.name))
      model.body.inputs.push_back({input.name, declared(facts.at(input.name)), input.dtype});
  }
  for (const auto& [name, values] : constants) {
    if (needed.contains(name)) emitter.nodes.push_back({"Constant", {}, {name}, {{"value", values}}});
  }
  std::set<std::string> lacking;
  for (const Step& step : steps) {
    try {
      emit(emitter, step, facts);
    } catch (const OnnxUnsupportedError& error) {
      lacking.insert(text("op \"", step.op, "\" ", error.what()));
    }
  }
  if (!lacking.empty()) unsupported(listed(lacking));

  for (const Graph::Output& output : graph.outputs()) {
    if (output.name != output.value) emitter.nodes.push_back({"Identity", {output.value}, {output.name}});
    model.body.outputs.push_back({output.name, declared(facts.at(output.value)), facts.at(output.value).dtype});
  }
  model.body.nodes = std::move(emitter.nodes);
  for (NodeDef& def : model.body.nodes) def.name = def.outputs.front();
  return model;
}

}  // namespace subgrad::detail::onnx
