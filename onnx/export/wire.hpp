#pragma once

// The language in which steps are exported. Each call adds a node to a model.

#include <subgrad/onnx/facts.hpp>
#include <subgrad/onnx/model.hpp>

namespace subgrad::detail::onnx {

class Emitter;

/// A value of the model that is being written, or none.
struct Wire {
  Emitter* emitter = nullptr;
  std::string name;
  DType dtype = DType::float32;

  explicit operator bool() const { return emitter != nullptr; }
  /// A constant scalar of the same dtype.
  Wire like(Scalar number) const;
  /// A constant int64 vector in the same model.
  Wire ints(const Ints& list) const;
};
using Wires = std::vector<Wire>;

class Emitter {
 public:
  explicit Emitter(const Graph& graph) : graph_(graph) {}

  /// A node with an output for each of `dtypes`.
  Wires add(const char* op, const Wires& inputs, Attributes attrs, const std::vector<DType>& dtypes);
  Wire constant(const Tensor& values) { return add("Constant", {}, {{"value", values}}, {values.dtype()})[0]; }
  /// Gives `wire` the name of a value of the graph. Only the nodes from `first_node` on may know it by its old one.
  void rename(const Wire& wire, const std::string& name, size_t first_node);

  std::vector<NodeDef> nodes;

 private:
  const Graph& graph_;
  size_t last_number_ = 0;
};

/// A node whose result has the dtype of its first input, unless the op says otherwise.
Wire node(const char* op, const Wires& inputs, Attributes attrs = {});
Wire cast(const Wire& x, DType dtype);
Wire where(const Wire& condition, const Wire& x, const Wire& y);
Wire unsqueeze(const Wire& x, const Ints& axes);
/// With `count` more axes of size 1 at its end.
Wire trailing(const Wire& x, int64_t count);
Wire reshape(const Wire& x, const Wire& shape);
Wire concat(const Wires& parts, int64_t axis = 0);
/// The sizes of the axes from `first` to short of `last`; and that of one axis, as a scalar.
Wire sizes(const Wire& x, int64_t first = 0, int64_t last = max_rank);
Wire size(const Wire& x, int64_t axis);
/// 0 to short of `stop`.
Wire iota(const Wire& stop);
Wire log_add_exp(const Wire& x, const Wire& y);

/// The other side of an operator: a wire, or a number that takes the dtype of the first.
struct WireOrNumber {
  WireOrNumber(Wire wire) : wire(std::move(wire)) {}
  WireOrNumber(double number) : number(number) {}

  Wire beside(const Wire& first) const { return wire ? wire : first.like(number); }

  Wire wire;
  double number = 0;
};

inline Wire operator+(const Wire& x, const WireOrNumber& y) { return node("Add", {x, y.beside(x)}); }
inline Wire operator-(const Wire& x, const WireOrNumber& y) { return node("Sub", {x, y.beside(x)}); }
inline Wire operator*(const Wire& x, const WireOrNumber& y) { return node("Mul", {x, y.beside(x)}); }
inline Wire operator/(const Wire& x, const WireOrNumber& y) { return node("Div", {x, y.beside(x)}); }
inline Wire operator<(const Wire& x, const WireOrNumber& y) { return node("Less", {x, y.beside(x)}); }
inline Wire operator>(const Wire& x, const WireOrNumber& y) { return node("Greater", {x, y.beside(x)}); }
inline Wire equal(const Wire& x, const WireOrNumber& y) { return node("Equal", {x, y.beside(x)}); }
inline Wire operator-(const Wire& x) { return node("Neg", {x}); }
inline Wire negated(const Wire& x) { return node("Not", {x}); }

/// What the export of a step is given.
struct Call {
  Emitter& emitter;
  const Step& step;
  const Facts& facts;
  /// With the defaults, and without the linked ones.
  Attrs attrs;
  /// The dtype to compute in. The results are cast to their own.
  DType work;

  bool is(std::string_view ops) const { return is_among(step.op, ops); }
  bool has_input(size_t input) const { return input < step.inputs.size() && !step.inputs[input].empty(); }
  const Fact& fact(size_t input = 0) const { return facts.at(step.inputs[input]); }
  /// An input as it is, or as `work`. None if it is left out.
  Wire raw(size_t input) const;
  Wire operator[](size_t input) const { return cast(raw(input), work); }
  Wire constant(Scalar number, DType dtype) const;

  // An attribute, plain or linked, as a scalar or as an int64 vector. None if it is left out.
  Wire scalar(const char* attr, DType dtype) const;
  Wire list(const char* attr) const;
};

/// What a step computes in.
enum class Work : uint8_t {
  result,  ///< the dtype of its result, for nodes that take any
  direct,  ///< float16, or else as `wide`: for one node, which rounds once
  wide,    ///< the float32, float64, int32 or int64 that our kernels would use for the result
  inputs,  ///< the same for the inputs, where the result is a bool or an index
};

struct Export {
  Export(const char* ops, Work work, Wire (*one)(const Call&), const char* links = "")
      : ops(ops), work(work), one(one), links(links) {}
  Export(const char* ops, Work work, Wires (*many)(const Call&), const char* links = "")
      : ops(ops), work(work), many(many), links(links) {}

  /// Space-separated, as is `links`.
  const char* ops;
  Work work;
  Wire (*one)(const Call&) = nullptr;
  Wires (*many)(const Call&) = nullptr;
  /// The attributes that may come from a tensor.
  const char* links;
};
using Exports = std::vector<Export>;

Exports math_exports();
Exports reduction_exports();
Exports shape_exports();
Exports creation_exports();
Exports layer_exports();

}  // namespace subgrad::detail::onnx
