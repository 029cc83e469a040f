#pragma once

#include <subgrad/graph/json.hpp>
#include <subgrad/graph/step.hpp>

#include <set>
#include <string>

namespace subgrad::detail {

/// The names that have a value at some point of a list of steps. `place` is where a refusal points.
class Scope {
 public:
  /// Refuses a name that is empty or taken.
  void define(const std::string& name, JsonValue place);
  /// Refuses a name that is not defined, as an unknown `what`.
  void require(const std::string& name, JsonValue place, std::string_view what = "name") const;

 private:
  std::set<std::string> names_;
};

/// Reads a step, and defines its outputs in `scope`. Whatever the op table can tell to be wrong without running it is
/// an `IoError`.
Step read_step(JsonValue json, Scope& scope);

/// The value of one attribute, but not `{"from": ...}`.
AttrValue read_attr(JsonValue json, const AttrSpec& spec);

/// The JSON from which `read_attr` reads the same value.
std::string attr_to_json(const AttrValue& value);

/// One line of JSON, from which `read_step` reads the same step.
std::string step_to_json(const Step& step);

}  // namespace subgrad::detail
