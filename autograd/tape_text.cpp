#include <subgrad/autograd/engine/label_text.hpp>
#include <subgrad/autograd/tape.hpp>
#include <subgrad/core/base/fail.hpp>

#include <map>
#include <string_view>

namespace subgrad {
namespace {

using detail::label_text;
using detail::printable;
using detail::text;

/// Outputs past this many are only counted in a drawing, where a wide split would otherwise dwarf all else.
constexpr size_t most_drawn_outputs = 4;

std::string listed(const std::vector<Tape::Value>& values, size_t most) {
  std::string list;
  for (size_t i = 0; i < values.size() && i < most; ++i) {
    list += text(i > 0 ? ", " : "", values[i].dtype, values[i].shape);
  }
  return values.size() > most ? text(list, " and ", values.size() - most, " more") : list;
}

/// The statements that draw an entry and its untracked inputs.
std::string dot_nodes(const Tape::Entry& entry, size_t position) {
  std::string nodes = text("  n", position, " [label=\"%", position, " ", label_text(entry.op), "\\n",
                           listed(entry.outputs, most_drawn_outputs), "\"",
                           entry.inputs.empty() ? ", style=filled, fillcolor=lightblue" : "", "];\n");
  for (size_t i = 0; i < entry.inputs.size(); ++i) {
    const Tape::Input& input = entry.inputs[i];
    if (input.source) continue;
    nodes += text("  n", position, "_", i, " [label=\"", input.dtype, input.shape,
                  "\", shape=plaintext, fontcolor=gray40];\n");
  }
  return nodes;
}

/// An edge says which output it leaves and which input it enters, where there is a choice.
std::string dot_edges(const Tape& tape, size_t position) {
  const std::vector<Tape::Input>& inputs = tape[position].inputs;
  std::string edges;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<size_t>& source = inputs[i].source;
    std::string label = source && tape[*source].outputs.size() > 1 ? text(" out ", inputs[i].output) : "";
    if (inputs.size() > 1) label += text(" in ", i);
    edges +=
        text("  n", source ? text(*source) : text(position, "_", i), " -> n", position, " [label=\"", label, "\"];\n");
  }
  return edges;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tape& tape) {
  for (size_t position = 0; position < tape.size(); ++position) {
    const Tape::Entry& entry = tape[position];
    std::string inputs;
    for (const Tape::Input& input : entry.inputs) {
      if (!inputs.empty()) inputs += ", ";
      inputs += input.source ? text("%", *input.source) : text(input.dtype, input.shape);
      if (input.source && tape[*input.source].outputs.size() > 1) inputs += text(".", input.output);
    }
    out << text("%", position, " = ", printable(entry.op), "(", inputs, ") -> ", listed(entry.outputs, SIZE_MAX),
                entry.scope.empty() ? "" : "  # ", printable(entry.scope), "\n");
  }
  return out;
}

std::string to_dot(const Tape& tape) {
  std::map<std::string_view, std::string> nodes_by_scope;
  std::string edges;
  for (size_t position = 0; position < tape.size(); ++position) {
    nodes_by_scope[tape[position].scope] += dot_nodes(tape[position], position);
    edges += dot_edges(tape, position);
  }
  std::string dot =
      "digraph tape {\n"
      "  graph [fontname=Helvetica, labeljust=l];\n"
      "  node [fontname=Helvetica, fontsize=12, shape=box];\n"
      "  edge [fontname=Helvetica, fontsize=9, fontcolor=gray40];\n";
  size_t frames = 0;
  for (const auto& [scope, nodes] : nodes_by_scope) {
    dot += scope.empty() ? nodes
                         : text("  subgraph cluster_", frames++, " {\n  label=\"", label_text(scope),
                                "\";\n  color=gray60;\n", nodes, "  }\n");
  }
  return text(dot, edges, "}\n");
}

}  // namespace subgrad
