#pragma once

// What can be told about the values of a graph before it runs. ONNX and our ops differ in what they leave to run time,
// so both directions need it.

#include <subgrad/core/base/words.hpp>
#include <subgrad/graph/partial_shape.hpp>
#include <subgrad/graph/step.hpp>
#include <subgrad/ops/table/table.hpp>

#include <optional>
#include <unordered_map>

namespace subgrad::detail::onnx {

inline constexpr int64_t unknown_entry = INT64_MIN;

/// True of a value whatever is fed.
struct Fact {
  DType dtype = DType::float32;
  /// With `any_size` for each size that is not known. Nothing if the rank is not.
  std::optional<Shape> shape = std::nullopt;
  /// Defined if the value is a constant, or a small result of constants.
  Tensor value = {};
  /// Defined for a list of sizes of which only some are known, with `unknown_entry` for the others.
  Tensor entries = {};

  /// An `OnnxUnsupportedError` if it is not known.
  int64_t rank() const;
  /// `any_size` if it is not known.
  int64_t size(int64_t axis) const;
};

using Facts = std::unordered_map<std::string, Fact>;

Fact fact_of(const Tensor& constant);
Fact fact_of(const PartialShape& shape, DType dtype);

/// Adds the facts of the step's outputs. Each linked attribute whose value is known becomes a plain one.
void add_facts(Step& step, Facts& facts);

/// The step as the rules of its row see it.
PartialCall partial_call(const Step& step, const Facts& facts);
/// The name that an attribute is linked to, or null.
const std::string* link_of(const Step& step, std::string_view attr);

}  // namespace subgrad::detail::onnx
