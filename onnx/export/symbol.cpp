#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/onnx/export/symbol.hpp>

#include <algorithm>

namespace subgrad::detail::onnx {

Symbol Symbol::like(Scalar number) const { return emitter->constant(filled({}, number, dtype)); }
Symbol Symbol::ints(const Ints& list) const { return emitter->constant(tensor(list.to_vector())); }

Symbols Emitter::add(const char* op, const Symbols& inputs, Attributes attrs, const std::vector<DType>& dtypes) {
  NodeDef def{op, {}, {}, std::move(attrs)};
  for (const Symbol& input : inputs) def.inputs.push_back(input.name);
  while (!def.inputs.empty() && def.inputs.back().empty()) def.inputs.pop_back();
  Symbols outputs;
  for (const DType dtype : dtypes) {
    std::string name;
    while (name.empty() || is_taken(name)) name = text(op, "_", ++last_number_);
    def.outputs.push_back(name);
    outputs.push_back({this, name, dtype});
  }
  nodes.push_back(std::move(def));
  return outputs;
}

void Emitter::rename(const Symbol& symbol, const std::string& name, size_t first_node) {
  if (is_taken(symbol.name)) return nodes.push_back({"Identity", {symbol.name}, {name}});
  for (size_t i = first_node; i < nodes.size(); ++i) {
    std::ranges::replace(nodes[i].inputs, symbol.name, name);
    std::ranges::replace(nodes[i].outputs, symbol.name, name);
  }
}

Symbol node(const char* op, const Symbols& inputs, Attributes attrs) {
  const DType dtype = is_among(op, "Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf") ? DType::boolean
                      : is_among(op, "Shape Size ArgMin ArgMax")                                ? DType::int64
                                                                                                : inputs[0].dtype;
  return inputs[0].emitter->add(op, inputs, std::move(attrs), {dtype})[0];
}

Symbol cast(const Symbol& x, DType dtype) {
  return !x || x.dtype == dtype ? x : x.emitter->add("Cast", {x}, {{"to", code_of(dtype)}}, {dtype})[0];
}

Symbol where(const Symbol& condition, const Symbol& x, const Symbol& y) {
  return x.emitter->add("Where", {condition, x, y}, {}, {x.dtype})[0];
}

Symbol unsqueeze(const Symbol& x, const Ints& axes) { return axes.empty() ? x : node("Unsqueeze", {x, x.ints(axes)}); }

Symbol trailing(const Symbol& x, int64_t count) {
  Ints axes;
  for (int64_t axis = -count; axis < 0; ++axis) axes.push_back(axis);
  return unsqueeze(x, axes);
}

Symbol reshape(const Symbol& x, const Symbol& shape) { return node("Reshape", {x, shape}, {{"allowzero", 1}}); }
Symbol concat(const Symbols& parts, int64_t axis) { return node("Concat", parts, {{"axis", axis}}); }

Symbol sizes(const Symbol& x, int64_t first, int64_t last) {
  Attributes attrs;
  if (first != 0) attrs["start"] = first;
  if (last != max_rank) attrs["end"] = last;
  return node("Shape", {x}, std::move(attrs));
}

Symbol size(const Symbol& x, int64_t axis) {
  const Symbol shape = sizes(x);
  return node("Gather", {shape, shape.like(axis)});
}

Symbol iota(const Symbol& stop) { return node("Range", {stop.like(0), stop, stop.like(1)}); }

Symbol Call::raw(size_t input) const {
  return has_input(input) ? Symbol{&emitter, step.inputs[input], fact(input).dtype} : Symbol();
}

Symbol Call::constant(Scalar number, DType dtype) const { return emitter.constant(filled({}, number, dtype)); }

Symbol Call::scalar(const char* attr, DType dtype) const {
  if (const std::string* link = link_of(step, attr)) {
    const Symbol x = cast({&emitter, *link, facts.at(*link).dtype}, dtype);
    return facts.at(*link).shape == Shape{} ? x : reshape(x, x.ints({}));
  }
  if (!attrs.has(attr)) return {};
  return constant(dtype == DType::boolean && std::holds_alternative<bool>(*attrs.find(attr)) ? attrs.flag(attr)
                                                                                             : attrs.number(attr),
                  dtype);
}

Symbol Call::list(const char* attr) const {
  if (const std::string* link = link_of(step, attr)) {
    const Symbol x = cast({&emitter, *link, facts.at(*link).dtype}, DType::int64);
    return facts.at(*link).shape && facts.at(*link).rank() == 1 ? x : reshape(x, x.ints({-1}));
  }
  return attrs.has(attr) ? emitter.constant(tensor(attrs.integers(attr).to_vector())) : Symbol();
}

}  // namespace subgrad::detail::onnx
