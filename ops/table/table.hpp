#pragma once

// The op table: what replay, the op reference and the generic tests know about each op. C++ calls never consult it.

#include <subgrad/autograd/attrs.hpp>
#include <subgrad/core/tensor.hpp>
#include <subgrad/ops/table/inference.hpp>

#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace subgrad::detail {

/// The values on which an input is meaningful and the op is finite. `draw_inputs` draws from it.
enum class Domain : uint8_t {
  real,         ///< any value
  positive,     ///< above zero
  above_one,    ///< above 1
  nonzero,      ///< away from zero
  probability,  ///< from 0 to 1
  sine,         ///< between -1 and 1
  sorted,       ///< ascending along the last axis
  condition,    ///< a bool tensor
  index,        ///< an integer tensor, which needs a `draw` to know its range
  matrix,       ///< well conditioned; its `draw` may add more, such as symmetry
};

/// The dtypes that an op takes, in the inputs that are neither conditions nor indices. Others are a `DTypeError`.
enum class DTypes : uint8_t { all, numbers, floats, integers, integers_and_bool };

constexpr bool contains(DTypes set, DType dtype) {
  if (is_floating(dtype)) return set != DTypes::integers && set != DTypes::integers_and_bool;
  return set != DTypes::floats && (dtype != DType::boolean || set == DTypes::all || set == DTypes::integers_and_bool);
}

struct InputSpec {
  enum class Count : uint8_t { one, optional, one_or_more };

  const char* name;
  Domain domain = Domain::real;
  Count count = Count::one;
  /// Makes valid values of that shape, where the domain does not say enough.
  Tensor (*draw)(const PartialCall& call, const Shape& shape) = nullptr;
};

struct AttrSpec {
  /// `integers` also takes one integer, as a list of one. `choice` is one of `choices`; dtypes are choices too.
  /// Without `choices` it is any text.
  enum class Kind : uint8_t { flag, integer, number, integers, choice };

  const char* name;
  Kind kind;
  bool required = false;
  /// The value when it is left out. Without one, leaving it out has a meaning of its own, such as "all axes".
  std::optional<AttrValue> fallback = std::nullopt;
  std::vector<const char*> choices = {};
};

/// A valid call, for the generic tests.
struct Sample {
  std::vector<Shape> shapes;
  Attrs attrs = {};
};

using Inputs = std::span<const Tensor>;
using Outputs = std::vector<Tensor>;

struct BatchedCall;
/// Gives the results of many examples at once, with the examples along axis 0; or nothing, to decline the call.
using BatchRule = Outputs (*)(const BatchedCall&);

struct OpRow {
  const char* name;
  /// One line, for the op reference.
  const char* summary;
  std::vector<InputSpec> inputs;
  std::vector<AttrSpec> attrs = {};
  DTypes dtypes = DTypes::all;
  /// How many results it gives; 0 if the call decides.
  int outputs = 1;
  /// Whether it draws from the random stream.
  bool random = false;
  /// Whether the size of a result can depend on the values of the inputs, which the host must then read.
  bool sized_by_data = false;
  /// Calls the op. Optional inputs that were left out are undefined tensors, and the fallbacks are filled in.
  Outputs (*run)(Inputs, const Attrs&);
  std::vector<Sample> samples;
  /// The shape and the dtype of a result, from those of the inputs.
  ResultRules result = {};
  /// Whether it reads the elements of a device's tensors on the host.
  bool by_host = false;
  /// False if ONNX has no way to express it.
  bool exports = true;
  /// For `vmap`, from `batching.hpp`. Without it, the ops that the op is composed of are batched, or else it is looped.
  BatchRule batch = nullptr;

  /// What holds for the input at that position of a call. Those of `one_or_more` share the last entry.
  const InputSpec& input(size_t position) const { return position < inputs.size() ? inputs[position] : inputs.back(); }
};

struct OpFamily {
  const char* title;
  std::vector<OpRow> rows;
};

const std::vector<OpFamily>& op_families();

/// Null if there is no op of that name.
const OpRow* find_op(std::string_view name);

/// Runs an op by its row. A wrong number of inputs, or an attribute that is unknown, missing or of the wrong kind, is a
/// `ValueError`.
Outputs run_op(const OpRow& row, Inputs inputs, const Attrs& attrs);

/// `attrs` with the defaults of those that are neither in it nor among `pending`.
Attrs with_defaults(const OpRow& row, Attrs attrs, std::span<const PendingAttr> pending = {});

/// The name of the input at that position, with a number if there may be several.
std::string input_name(const OpRow& row, size_t position);
/// Whether an input of that dtype is computed with, as an index, a label, a condition or a bool mask is not.
bool is_operand(const OpRow& row, size_t position, DType dtype);

/// Valid inputs for a call, from the random stream. Each has its type's shape, and its dtype unless its domain says
/// otherwise. With `ties` they are a few whole numbers.
std::vector<Tensor> draw_inputs(const PartialCall& call, bool ties = false);
/// Whole numbers, or floats in a range on which no op overflows.
Tensor draw_values(const Shape& shape, DType dtype, Domain domain, bool ties);
/// For an `InputSpec::draw`: indices from 0 to short of `bound`, or zeros if there are none.
Tensor draw_indices(const Shape& shape, int64_t bound);
/// The size of the first input along `axis`, or 1 if it has no such axis: a grid may ask for a call that is refused.
int64_t size_if_any(const PartialCall& call, int64_t axis);

/// The checks of `run_op`, for readers that validate a step before anything runs.
void check_input_count(const OpRow& row, size_t count);
void check_attr(const AttrSpec& spec, const AttrValue& value);

}  // namespace subgrad::detail
