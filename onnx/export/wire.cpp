#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/onnx/export/wire.hpp>

#include <algorithm>

namespace subgrad::detail::onnx {

Wire Wire::like(Scalar number) const { return emitter->constant(filled({}, number, dtype)); }
Wire Wire::ints(const Ints& list) const { return emitter->constant(tensor(list.to_vector())); }

Wires Emitter::add(const char* op, const Wires& inputs, Attributes attrs, const std::vector<DType>& dtypes) {
  NodeDef def{op, {}, {}, std::move(attrs)};
  for (const Wire& input : inputs) def.inputs.push_back(input.name);
  while (!def.inputs.empty() && def.inputs.back().empty()) def.inputs.pop_back();
  Wires outputs;
  for (const DType dtype : dtypes) {
    std::string name;
    while (name.empty() || graph_.contains(name)) name = text(op, "_", ++last_number_);
    def.outputs.push_back(name);
    outputs.push_back({this, name, dtype});
  }
  nodes.push_back(std::move(def));
  return outputs;
}

void Emitter::rename(const Wire& wire, const std::string& name, size_t first_node) {
  if (graph_.contains(wire.name)) return nodes.push_back({"Identity", {wire.name}, {name}});
  for (size_t i = first_node; i < nodes.size(); ++i) {
    std::ranges::replace(nodes[i].inputs, wire.name, name);
    std::ranges::replace(nodes[i].outputs, wire.name, name);
  }
}

Wire node(const char* op, const Wires& inputs, Attributes attrs) {
  const DType dtype = is_among(op, "Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf") ? DType::boolean
                      : is_among(op, "Shape Size ArgMin ArgMax")                                ? DType::int64
                                                                                                : inputs[0].dtype;
  return inputs[0].emitter->add(op, inputs, std::move(attrs), {dtype})[0];
}

Wire cast(const Wire& x, DType dtype) {
  return !x || x.dtype == dtype ? x : x.emitter->add("Cast", {x}, {{"to", code_of(dtype)}}, {dtype})[0];
}

Wire where(const Wire& condition, const Wire& x, const Wire& y) {
  return x.emitter->add("Where", {condition, x, y}, {}, {x.dtype})[0];
}

Wire unsqueeze(const Wire& x, const Ints& axes) { return axes.empty() ? x : node("Unsqueeze", {x, x.ints(axes)}); }

Wire trailing(const Wire& x, int64_t count) {
  Ints axes;
  for (int64_t axis = -count; axis < 0; ++axis) axes.push_back(axis);
  return unsqueeze(x, axes);
}

Wire reshape(const Wire& x, const Wire& shape) { return node("Reshape", {x, shape}, {{"allowzero", 1}}); }
Wire concat(const Wires& parts, int64_t axis) { return node("Concat", parts, {{"axis", axis}}); }

Wire sizes(const Wire& x, int64_t first, int64_t last) {
  Attributes attrs;
  if (first != 0) attrs["start"] = first;
  if (last != max_rank) attrs["end"] = last;
  return node("Shape", {x}, std::move(attrs));
}

Wire size(const Wire& x, int64_t axis) {
  const Wire shape = sizes(x);
  return node("Gather", {shape, shape.like(axis)});
}

Wire iota(const Wire& stop) { return node("Range", {stop.like(0), stop, stop.like(1)}); }

Wire Call::raw(size_t input) const {
  return has_input(input) ? Wire{&emitter, step.inputs[input], fact(input).dtype} : Wire();
}

Wire Call::constant(Scalar number, DType dtype) const { return emitter.constant(filled({}, number, dtype)); }

Wire Call::scalar(const char* attr, DType dtype) const {
  if (const std::string* link = link_of(step, attr)) {
    const Wire x = cast({&emitter, *link, facts.at(*link).dtype}, dtype);
    return facts.at(*link).shape == Shape{} ? x : reshape(x, x.ints({}));
  }
  if (!attrs.has(attr)) return {};
  return constant(dtype == DType::boolean && std::holds_alternative<bool>(*attrs.find(attr)) ? attrs.flag(attr)
                                                                                             : attrs.number(attr),
                  dtype);
}

Wire Call::list(const char* attr) const {
  if (const std::string* link = link_of(step, attr)) {
    const Wire x = cast({&emitter, *link, facts.at(*link).dtype}, DType::int64);
    return facts.at(*link).shape && facts.at(*link).rank() == 1 ? x : reshape(x, x.ints({-1}));
  }
  return attrs.has(attr) ? emitter.constant(tensor(attrs.integers(attr).to_vector())) : Wire();
}

}  // namespace subgrad::detail::onnx
