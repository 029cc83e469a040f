#pragma once

// What can be told of an op's result before it runs. Each row of the op table names its two rules, and the ones here
// serve several families.

#include <subgrad/autograd/attrs.hpp>

#include <optional>

namespace subgrad {

/// The size of an axis that takes whatever it is fed.
inline constexpr int64_t any_size = -1;

namespace detail {

struct OpRow;

/// With `any_size` for each size that is not known; nothing if the rank is not.
using MaybeShape = std::optional<Shape>;

struct TensorType {
  DType dtype = DType::float32;
  MaybeShape shape = std::nullopt;
};

/// An attribute whose value is a tensor that has not been computed.
struct PendingAttr {
  std::string name;
  TensorType type;
  /// For a list of sizes of which some are known: those, and negative numbers for the others.
  std::optional<Ints> entries = std::nullopt;
};

/// A call of which only the types of the inputs are known, and perhaps not every attribute.
struct PartialCall {
  const OpRow& row;
  /// Nothing for an optional input that is left out.
  std::vector<std::optional<TensorType>> inputs;
  /// With the defaults of those that are neither given nor pending.
  Attrs attrs;
  std::vector<PendingAttr> pending = {};
  /// Which result is asked about.
  size_t output = 0;

  /// The shape of an input. If its rank is not known, the rule ends here, and neither is that of the result.
  const Shape& x(size_t input = 0) const;
  int64_t rank(size_t input = 0) const { return std::ssize(x(input)); }
  int64_t size(size_t input, int64_t axis) const { return x(input)[checked_axis(axis, x(input))]; }

  const PendingAttr* find_pending(std::string_view attr) const;
  bool is_pending(std::string_view attr) const { return find_pending(attr) != nullptr; }
  bool is_given(std::string_view attr) const { return is_pending(attr) || attrs.has(attr); }
  // An attribute as a size, as the length of its list, and as a list of sizes, as far as those are known.
  int64_t size_in(std::string_view attr) const;
  int64_t length_of(std::string_view attr) const;
  MaybeShape sizes_in(std::string_view attr) const;
  /// The dtype of an attribute that is a number, which a pending one has too.
  DType dtype_of(std::string_view attr) const;
};

using ShapeRule = MaybeShape (*)(const PartialCall&);
/// It is not asked if the call has the attribute `dtype`.
using DTypeRule = DType (*)(const PartialCall&);

/// The type of the result `call.output`. A call that can be seen to be invalid may throw what the op would.
TensorType infer_result(const PartialCall& call);

namespace infer {

// Arithmetic on sizes. An overflow gives `any_size`.
int64_t plus(int64_t a, int64_t b);
int64_t times(int64_t a, int64_t b);
int64_t count_of(const Shape& shape);

MaybeShape any_sizes(int64_t rank);
/// With leading 1s up to `rank`.
Shape padded(Shape shape, size_t rank);
Shape broadcast(const Shape& a, const Shape& b);
Shape with(Shape shape, int64_t axis, int64_t size);
Shape without(Shape shape, int64_t axis);
Shape joined(Shape shape, const Shape& more);
/// The first input reduced over the attribute `axes`, under `keepdims`.
MaybeShape reduced_over(const PartialCall& call, std::string_view axes);

// Shape rules.
MaybeShape broadcast_inputs(const PartialCall& call);
/// With a new axis at the attribute `axis`, as long as there are inputs.
MaybeShape stacked_shape(const PartialCall& call);
inline MaybeShape first_shape(const PartialCall& call) { return call.x(); }
inline MaybeShape stated_shape(const PartialCall& call) { return call.sizes_in("shape"); }

// Dtype rules.
/// Of all inputs but the indices; float32 without inputs.
DType promoted(const PartialCall& call);
inline DType floating(const PartialCall& call) { return floating_dtype(promoted(call)); }
/// At least 32 bits for integers.
DType summed(const PartialCall& call);
inline DType boolean(const PartialCall& /*call*/) { return DType::boolean; }
inline DType int64(const PartialCall& /*call*/) { return DType::int64; }

}  // namespace infer

/// The default suits an element-wise op that keeps its dtype.
struct ResultRules {
  ShapeRule shape = infer::broadcast_inputs;
  DTypeRule dtype = infer::promoted;
};

}  // namespace detail
}  // namespace subgrad
