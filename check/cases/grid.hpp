#pragma once

// A grid of ops, shapes, dtypes and attributes, from which cases are generated; see docs/replay.md.

#include <subgrad/check/cases/case.hpp>
#include <subgrad/check/fuzz/draw.hpp>

namespace subgrad::detail {

/// The values that one attribute takes. An empty one leaves it out.
struct AttrChoices {
  std::string name;
  std::vector<std::optional<AttrValue>> values;
};

/// A shape for each input of a call. An empty one leaves the input out.
using CallShapes = std::vector<std::optional<Shape>>;

/// One dtype for all inputs of a call, or one for each.
using CallDTypes = std::vector<DType>;

/// What the elements of the inputs are like.
struct GridValues {
  /// For the names of cases; empty for uniform values.
  std::string name = {};
  bool ties = false;
  std::optional<Hard> hard = std::nullopt;
  std::optional<std::pair<Scalar, Scalar>> range = std::nullopt;
};

/// The grid of one op. No list of choices is empty.
struct Grid {
  const OpRow* row;
  std::vector<CallShapes> shapes;
  std::vector<CallDTypes> dtypes;
  std::vector<GridValues> values;
  std::vector<AttrChoices> attrs;
  bool gradients = true;
  Tolerance tolerance = {};

  // These are doubles so that no product overflows.
  double combinations() const;
  /// Of all the combinations together.
  double input_bytes() const;
};

struct GridFile {
  int64_t seed = 0;
  std::vector<Grid> grids;
};

/// Anything invalid is an `IoError`.
GridFile read_grids(JsonValue file, const CaseLimits& limits);

}  // namespace subgrad::detail
