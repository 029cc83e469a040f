#pragma once

// The language in which steps are exported. Each call adds a node to a model.

#include <subgrad/onnx/facts.hpp>
#include <subgrad/onnx/model.hpp>

namespace subgrad::detail::onnx {

class Emitter;

/// A value of the model that is being written, or none.
struct Symbol {
  Emitter* emitter = nullptr;
  std::string name;
  DType dtype = DType::float32;

  explicit operator bool() const { return emitter != nullptr; }
  /// A constant scalar of the same dtype.
  Symbol like(Scalar number) const;
  /// A constant int64 vector in the same model.
  Symbol ints(const Ints& list) const;
};
using Symbols = std::vector<Symbol>;

class Emitter {
 public:
  Emitter(const Graph& graph, const Facts& facts) : graph_(graph), facts_(facts) {}

  /// A node with an output for each of `dtypes`.
  Symbols add(const char* op, const Symbols& inputs, Attributes attrs, const std::vector<DType>& dtypes);
  Symbol constant(const Tensor& values) { return add("Constant", {}, {{"value", values}}, {values.dtype()})[0]; }
  /// Gives `symbol` the name of a value of the graph. Only the nodes from `first_node` on may know it by its old one.
  void rename(const Symbol& symbol, const std::string& name, size_t first_node);

  std::vector<NodeDef> nodes;

 private:
  bool is_taken(const std::string& name) const { return graph_.contains(name) || facts_.contains(name); }

  const Graph& graph_;
  const Facts& facts_;
  size_t last_number_ = 0;
};

/// A node whose result has the dtype of its first input, unless the op says otherwise.
Symbol node(const char* op, const Symbols& inputs, Attributes attrs = {});
inline Symbol gather(const Symbol& x, const Symbol& indices, int64_t axis) {
  return node("Gather", {x, indices}, {{"axis", axis}});
}
Symbol cast(const Symbol& x, DType dtype);
Symbol where(const Symbol& condition, const Symbol& x, const Symbol& y);
Symbol unsqueeze(const Symbol& x, const Ints& axes);
/// With `count` more axes of size 1 at its end.
Symbol trailing(const Symbol& x, int64_t count);
Symbol reshape(const Symbol& x, const Symbol& shape);
Symbol concat(const Symbols& parts, int64_t axis = 0);
/// The sizes of the axes from `first` to short of `last`; and that of one axis, as a scalar.
Symbol sizes(const Symbol& x, int64_t first = 0, int64_t last = max_rank);
Symbol size(const Symbol& x, int64_t axis);
/// 0 to short of `stop`.
Symbol iota(const Symbol& stop);
/// Unlike exp(x) - 1, this is accurate near 0.
Symbol exp_less_one(const Symbol& x);
Symbol log_add_exp(const Symbol& x, const Symbol& y);

/// The other side of an operator: a symbol, or a number that takes the dtype of the first.
struct SymbolOrNumber {
  SymbolOrNumber(Symbol symbol) : symbol(std::move(symbol)) {}
  SymbolOrNumber(double number) : number(number) {}

  Symbol beside(const Symbol& first) const { return symbol ? symbol : first.like(number); }

  Symbol symbol;
  double number = 0;
};

inline Symbol operator+(const Symbol& x, const SymbolOrNumber& y) { return node("Add", {x, y.beside(x)}); }
inline Symbol operator-(const Symbol& x, const SymbolOrNumber& y) { return node("Sub", {x, y.beside(x)}); }
inline Symbol operator*(const Symbol& x, const SymbolOrNumber& y) { return node("Mul", {x, y.beside(x)}); }
inline Symbol operator/(const Symbol& x, const SymbolOrNumber& y) { return node("Div", {x, y.beside(x)}); }
inline Symbol operator<(const Symbol& x, const SymbolOrNumber& y) { return node("Less", {x, y.beside(x)}); }
inline Symbol operator>(const Symbol& x, const SymbolOrNumber& y) { return node("Greater", {x, y.beside(x)}); }
inline Symbol equal(const Symbol& x, const SymbolOrNumber& y) { return node("Equal", {x, y.beside(x)}); }
inline Symbol operator-(const Symbol& x) { return node("Neg", {x}); }
inline Symbol negated(const Symbol& x) { return node("Not", {x}); }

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
  Symbol raw(size_t input) const;
  Symbol operator[](size_t input) const { return cast(raw(input), work); }
  Symbol constant(Scalar number, DType dtype) const;

  // An attribute, plain or linked, as a scalar or as an int64 vector. None if it is left out.
  Symbol scalar(const char* attr, DType dtype) const;
  Symbol list(const char* attr) const;
};

/// `x` along the one axis in the list `axis`, cut as the step's attributes `start`, `stop` and `step` say.
Symbol sliced(const Call& c, const Symbol& x, const Symbol& axis);

/// What a step computes in.
enum class Work : uint8_t {
  result,  ///< the dtype of its result, for nodes that take any
  direct,  ///< float16, or else as `wide`: for one node, which rounds once
  wide,    ///< the float32, float64, int32 or int64 that our kernels would use for the result
  inputs,  ///< the same for the inputs, where the result is a bool or an index
};

struct Export {
  Export(const char* ops, Work work, Symbol (*one)(const Call&), const char* links = "")
      : ops(ops), work(work), one(one), links(links) {}
  Export(const char* ops, Work work, Symbols (*many)(const Call&), const char* links = "")
      : ops(ops), work(work), many(many), links(links) {}

  /// Space-separated, as is `links`.
  const char* ops;
  Work work;
  Symbol (*one)(const Call&) = nullptr;
  Symbols (*many)(const Call&) = nullptr;
  /// The attributes that may come from a tensor.
  const char* links;
};
using Exports = std::vector<Export>;

Exports math_exports();
Exports activation_exports();
Exports reduction_exports();
Exports shape_exports();
Exports index_exports();
Exports creation_exports();
Exports layer_exports();
Exports spatial_exports();
Exports linalg_exports();

}  // namespace subgrad::detail::onnx
