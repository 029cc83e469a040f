#pragma once

// A grid of ops, shapes, dtypes and attributes, from which cases are generated; see docs/replay.md.

#include <subgrad/check/cases/case.hpp>

namespace subgrad::detail {

/// The values that one attribute takes. An empty one leaves it out.
struct AttrChoices {
  std::string name;
  std::vector<std::optional<AttrValue>> values;
};

/// A shape for each input of a call. An empty one leaves the input out.
using CallShapes = std::vector<std::optional<Shape>>;

/// The grid of one op. No list of choices is empty.
struct Grid {
  const OpRow* row;
  std::vector<CallShapes> shapes;
  std::vector<DType> dtypes;
  /// For each kind of input values, whether it is rich in ties.
  std::vector<bool> ties;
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
