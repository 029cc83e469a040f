#include <subgrad/core/base/words.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/step_json.hpp>
#include <subgrad/graph/tensor_json.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

const OpRow& read_op(JsonValue json) {
  if (const OpRow* row = find_step_op(json.string())) return *row;
  json.fail_unknown("op", json.string(), step_op_names());
}

std::vector<std::string> read_inputs(JsonValue step, const OpRow& row, const Scope& scope) {
  const std::optional<JsonValue> list = step.find("inputs");
  const size_t count = list ? list->size() : 0;
  try {
    check_input_count(row, count);
  } catch (const ValueError& error) {
    list.value_or(step).fail(error.what());
  }
  std::vector<std::string> names;
  for (size_t i = 0; i < count; ++i) {
    const JsonValue name = (*list)[i];
    const InputSpec& spec = row.input(i);
    if (!name.string().empty()) {
      scope.require(name.string(), name);
    } else if (spec.count != InputSpec::Count::optional) {
      name.fail("the input \"", spec.name, "\" of ", row.name, " cannot be left out");
    }
    names.push_back(name.string());
  }
  return names;
}

LinkedAttr read_linked_attr(JsonValue json, const AttrSpec& spec, const Scope& scope) {
  json.allow_keys({"from"});
  if (spec.kind == AttrSpec::Kind::choice) json.fail("\"", spec.name, "\" is a word, and cannot come from a tensor");
  const JsonValue from = json.at("from");
  scope.require(from.string(), from);
  return {spec.name, from.string()};
}

void read_attrs(JsonValue json, const OpRow& row, const Scope& scope, Step& step) {
  const std::optional<JsonValue> attrs = json.find("attrs");
  Names names;
  for (const AttrSpec& spec : row.attrs) names.emplace_back(spec.name);
  if (attrs) attrs->allow_keys(names, std::string(row.name) + " attribute");
  for (const AttrSpec& spec : row.attrs) {
    const std::optional<JsonValue> value = attrs ? attrs->find(spec.name) : std::nullopt;
    if (!value) {
      if (spec.required) attrs.value_or(json).fail(row.name, " needs the attribute \"", spec.name, "\"");
    } else if (value->is_object()) {
      step.linked_attrs.push_back(read_linked_attr(*value, spec, scope));
    } else {
      step.attrs.set(spec.name, read_attr(*value, spec));
    }
  }
}

std::vector<std::string> read_outputs(JsonValue list, const OpRow& row, Scope& scope) {
  if (list.size() == 0) list.fail("a step needs a name for its result");
  if (row.outputs != 0 && list.size() > static_cast<size_t>(row.outputs)) {
    list.fail("there are ", list.size(), " names, but ", row.name, " gives only ", row.outputs);
  }
  std::vector<std::string> names;
  for (size_t i = 0; i < list.size(); ++i) {
    names.push_back(list[i].string());
    scope.define(names.back(), list[i]);
  }
  return names;
}

}  // namespace

std::string attr_to_json(const AttrValue& value) {
  if (const auto* word = std::get_if<std::string>(&value)) return json_string(*word);
  const auto* real = std::get_if<double>(&value);
  if (real == nullptr) return to_string(value);
  const std::string digits = element_text(*real, DType::float64);
  if (!std::isfinite(*real)) return json_string(digits);
  // 2.0 must not come back as an integer, which may give the op's result another dtype.
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

AttrValue read_attr(JsonValue json, const AttrSpec& spec) {
  switch (spec.kind) {
    case AttrSpec::Kind::flag:
      return json.flag();
    case AttrSpec::Kind::integer:
      return json.integer();
    case AttrSpec::Kind::integers:
      return json.is_list() ? AttrValue(json.integers()) : AttrValue(json.integer());
    case AttrSpec::Kind::choice:
      if (spec.choices.empty()) return json.string();
      return json.one_of({spec.choices.begin(), spec.choices.end()}, "choice");
    case AttrSpec::Kind::number:
      break;
  }
  const Scalar number = json.number();
  return is_floating(number.dtype()) ? AttrValue(number.as<double>()) : AttrValue(number.as<int64_t>());
}

void Scope::define(const std::string& name, JsonValue place) {
  if (name.empty()) place.fail("a name cannot be empty");
  if (!names_.insert(name).second) place.fail("the name ", json_string(name), " is already defined");
}

void Scope::require(const std::string& name, JsonValue place, std::string_view what) const {
  if (!names_.contains(name)) place.fail_unknown(what, name, {names_.begin(), names_.end()});
}

Step read_step(JsonValue json, Scope& scope) {
  json.allow_keys({"op", "inputs", "attrs", "outputs"});
  const OpRow& row = read_op(json.at("op"));
  Step step{.op = row.name, .inputs = read_inputs(json, row, scope), .outputs = {}};
  read_attrs(json, row, scope, step);
  step.outputs = read_outputs(json.at("outputs"), row, scope);
  return step;
}

std::string step_to_json(const Step& step) {
  std::string attrs;
  const auto add = [&](const std::string& name, const std::string& value) {
    append_item(attrs, json_string(name) + ": " + value);
  };
  for (const Attrs::Entry& attr : step.attrs) add(attr.name, attr_to_json(attr.value));
  for (const LinkedAttr& attr : step.linked_attrs) add(attr.name, R"({"from": )" + json_string(attr.from) + "}");
  return R"({"op": )" + json_string(step.op) + R"(, "inputs": )" + json_strings(step.inputs) +
         (attrs.empty() ? "" : R"(, "attrs": {)" + attrs + "}") + R"(, "outputs": )" + json_strings(step.outputs) + "}";
}

}  // namespace subgrad::detail
