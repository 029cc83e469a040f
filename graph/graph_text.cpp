#include <subgrad/autograd/engine/label_text.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/graph/graph.hpp>

namespace subgrad {

using namespace detail;

namespace {

std::string joined(const std::vector<std::string>& parts) {
  std::string list;
  for (const std::string& part : parts) list += (&part == parts.data() ? "" : ", ") + part;
  return list;
}

std::vector<std::string> attr_texts(const Step& step) {
  std::vector<std::string> texts;
  for (const Attrs::Entry& attr : step.attrs) texts.push_back(attr.name + "=" + to_string(attr.value));
  return texts;
}

std::string call_text(const Step& step) {
  std::vector<std::string> arguments;
  arguments.reserve(step.inputs.size());
  for (const std::string& name : step.inputs) arguments.push_back(name.empty() ? "none" : name);
  for (std::string& attr : attr_texts(step)) arguments.push_back(std::move(attr));
  for (const LinkedAttr& attr : step.linked_attrs) arguments.push_back(attr.name + " from " + attr.from);
  return joined(step.outputs) + " = " + step.op + "(" + joined(arguments) + ")";
}

std::string type_text(const Tensor& x) { return text(x.dtype(), x.shape()); }
std::string type_text(const Graph::Input& input) { return text(input.dtype, input.shape); }

/// The statements of a drawing. Nodes go by number, so that a name is only ever a label.
class Drawing {
 public:
  /// Adds a node, which edges from `values` will leave.
  void add_node(const std::vector<std::string>& values, const std::string& title, const std::string& detail,
                const char* style) {
    ++last_;
    for (const std::string& name : values) nodes_[name] = last_;
    statements_ += text("  n", last_, " [label=\"", label_text(title), detail.empty() ? "" : "\\n", label_text(detail),
                        '"', style, "];\n");
  }
  /// Adds an edge into the last node.
  void add_edge(const std::string& value, const std::string& label, const char* style = "") {
    statements_ += text("  n", nodes_.at(value), " -> n", last_, " [label=\"", label_text(label), '"', style, "];\n");
  }
  const std::string& statements() const { return statements_; }

 private:
  std::unordered_map<std::string, size_t> nodes_;
  size_t last_ = 0;
  std::string statements_;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const PartialShape& shape) {
  if (!shape.has_rank()) return out << "[...]";
  std::vector<std::string> axes;
  for (const Dim& dim : shape.dims()) {
    axes.push_back(!dim.is_free() ? std::to_string(dim.size) : dim.name.empty() ? "?" : printable(dim.name));
  }
  return out << '[' << joined(axes) << ']';
}

std::ostream& operator<<(std::ostream& out, const Graph& graph) {
  const auto line = [&](const std::string& words) { out << printable(words) << '\n'; };
  for (const Graph::Input& input : graph.inputs()) line("input " + input.name + ": " + type_text(input));
  for (const auto& [name, x] : graph.constants()) line("constant " + name + ": " + type_text(x));
  for (const auto& [name, x] : graph.parameters()) line("parameter " + name + ": " + type_text(x));
  for (const Graph::Input& input : graph.optional_inputs())
    line("optional input " + input.name + ": " + type_text(input));
  for (const Step& step : graph.steps()) line(call_text(step));
  for (const auto& [name, value] : graph.outputs()) line("output " + name + (name == value ? "" : " = " + value));
  return out;
}

std::string to_dot(const Graph& graph) {
  Drawing drawing;
  for (const Graph::Input& input : graph.inputs()) {
    drawing.add_node({input.name}, input.name, type_text(input), ", shape=ellipse");
  }
  for (const auto& [name, x] : graph.constants()) drawing.add_node({name}, name, type_text(x), ", shape=plaintext");
  for (const auto& [name, x] : graph.parameters()) {
    drawing.add_node({name}, name, type_text(x), ", style=filled, fillcolor=lightblue");
  }
  for (const Step& step : graph.steps()) {
    drawing.add_node(step.outputs, step.op, joined(attr_texts(step)), "");
    for (const std::string& name : step.inputs) {
      if (!name.empty()) drawing.add_edge(name, name);
    }
    for (const LinkedAttr& attr : step.linked_attrs) drawing.add_edge(attr.from, attr.name, ", style=dashed");
  }
  for (const auto& [name, value] : graph.outputs()) {
    drawing.add_node({}, name, "", ", shape=ellipse, peripheries=2");
    drawing.add_edge(value, value);
  }
  return "digraph computation {\n"
         "  node [fontname=Helvetica, fontsize=12, shape=box];\n"
         "  edge [fontname=Helvetica, fontsize=9, fontcolor=gray40];\n" +
         drawing.statements() + "}\n";
}

}  // namespace subgrad
