#pragma once

// The op table: what replay, the op reference and the generic tests know about each op. C++ calls never consult it.

#include <subgrad/autograd/attrs.hpp>
#include <subgrad/core/tensor.hpp>

#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace subgrad::detail {

/// The values on which an input is meaningful and the op is finite. The generic tests draw from it.
enum class Domain : uint8_t {
  real,         ///< any value
  positive,     ///< above zero
  nonzero,      ///< away from zero
  probability,  ///< from 0 to 1
  sine,         ///< between -1 and 1
  sorted,       ///< ascending along the last axis
  condition,    ///< a bool tensor
  index,        ///< an integer tensor; every sample takes the values 0 and 1 in it
};

/// The dtypes that an op takes, in the inputs that are neither conditions nor indices. Others are a `DTypeError`.
enum class DTypes : uint8_t { all, numbers, floats };

struct InputSpec {
  enum class Count : uint8_t { one, optional, one_or_more };

  const char* name;
  Domain domain = Domain::real;
  Count count = Count::one;
};

struct AttrSpec {
  /// `integers` also takes one integer, as a list of one. `choice` is one of `choices`; dtypes are choices too.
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

struct OpRow {
  const char* name;
  /// One line, for the op reference.
  const char* summary;
  std::vector<InputSpec> inputs;
  std::vector<AttrSpec> attrs = {};
  DTypes dtypes = DTypes::all;
  /// How many results it gives; 0 if the attributes decide.
  int outputs = 1;
  /// Whether it draws from the random stream.
  bool random = false;
  /// Calls the op. Optional inputs that were left out are undefined tensors, and the fallbacks are filled in.
  Outputs (*run)(Inputs, const Attrs&);
  std::vector<Sample> samples;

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

/// The checks of `run_op`, for readers that validate a step before anything runs.
void check_input_count(const OpRow& row, size_t count);
void check_attr(const AttrSpec& spec, const AttrValue& value);

}  // namespace subgrad::detail
