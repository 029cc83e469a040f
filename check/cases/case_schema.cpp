#include <subgrad/check/cases/case_schema.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/json.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

/// All that does not depend on the op table.
constexpr const char* opening = R"json({
  "$schema": "http://json-schema.org/draft-07/schema#",
  "$comment": "Generated from the op table: subgrad schema > docs/case.schema.json",
  "title": "subgrad case file",
  "allowComments": true,
  "type": "object",
  "required": ["version", "cases"],
  "additionalProperties": false,
  "properties": {
    "$schema": {"type": "string"},
    "version": {"const": 1},
    "note": {"type": "string"},
    "cases": {"type": "array", "items": {"$ref": "#/definitions/case"}}
  },
  "definitions": {
    "case": {
      "type": "object",
      "required": ["steps"],
      "anyOf": [{"required": ["expected"]}, {"required": ["expected_grads"]}, {"required": ["error"]}],
      "additionalProperties": false,
      "properties": {
        "name": {"description": "The label in reports.", "type": "string"},
        "note": {"type": "string"},
        "inputs": {"description": "Tensors by name.", "allOf": [{"$ref": "#/definitions/tensors"}]},
        "steps": {"description": "The ops to run, in order.", "type": "array", "items": {"$ref": "#/definitions/step"}},
        "expected": {"description": "Tensors by the name of a result.", "allOf": [{"$ref": "#/definitions/tensors"}]},
        "grad_outputs": {"description": "Upstream gradients by result.", "allOf": [{"$ref": "#/definitions/tensors"}]},
        "expected_grads": {"description": "Gradients by input.", "allOf": [{"$ref": "#/definitions/tensors"}]},
        "tolerance": {"anyOf": [
          {"const": "exact"},
          {"type": "object", "additionalProperties": false, "required": ["ulp"],
           "properties": {"ulp": {"type": "integer", "minimum": 0}}},
          {"type": "object", "additionalProperties": false,
           "properties": {"rtol": {"type": "number", "minimum": 0}, "atol": {"type": "number", "minimum": 0}}}
        ]},
        "error": {"description": "The kind that must be thrown.", "enum": ["shape", "axis", "dtype", "value", "autograd"]}
      }
    },
    "tensors": {"type": "object", "additionalProperties": {"anyOf": [
      {"$ref": "#/definitions/data"},
      {"type": "object", "additionalProperties": false, "required": ["data"], "properties": {
        "dtype": {"$ref": "#/definitions/dtype"},
        "shape": {"type": "array", "items": {"type": "integer", "minimum": 0}},
        "data": {"$ref": "#/definitions/data"}
      }},
      {"type": "object", "additionalProperties": false, "required": ["file"],
       "properties": {"file": {"type": "string"}, "key": {"type": "string"}}}
    ]}},
    "real": {"type": ["number", "string"], "pattern": "^[+-]?([nN][aA][nN]|[iI][nN][fF]([iI][nN][iI][tT][yY])?)$"},
    "data": {"anyOf": [
      {"$ref": "#/definitions/real"}, {"type": "boolean"}, {"type": "array", "items": {"$ref": "#/definitions/data"}}
    ]},
    "from": {"type": "object", "additionalProperties": false, "required": ["from"],
             "properties": {"from": {"description": "The tensor that holds the value.", "type": "string"}}},
    "flag": {"anyOf": [{"type": "boolean"}, {"$ref": "#/definitions/from"}]},
    "integer": {"anyOf": [{"type": "integer"}, {"$ref": "#/definitions/from"}]},
    "number": {"anyOf": [{"$ref": "#/definitions/real"}, {"$ref": "#/definitions/from"}]},
    "integers": {"anyOf": [{"type": ["integer", "array"], "items": {"type": "integer"}}, {"$ref": "#/definitions/from"}]},
)json";

constexpr const char* step_opening = R"json(
    "step": {
      "type": "object",
      "required": ["op", "outputs"],
      "additionalProperties": false,
      "properties": {
        "op": {"$ref": "#/definitions/op"},
        "inputs": {"type": "array", "items": {"type": "string"}},
        "attrs": {"type": "object"},
        "outputs": {"type": "array", "minItems": 1, "items": {"type": "string", "minLength": 1}}
      },
      "allOf": [
        )json";

std::string attr_schema(const AttrSpec& attr) {
  constexpr const char* kinds[] = {"flag", "integer", "number", "integers"};
  const bool is_choice = attr.kind == AttrSpec::Kind::choice;
  if (is_choice && attr.choices.empty()) return text(json_string(attr.name), R"(: {"type": "string"})");
  std::string choices;
  for (const char* choice : attr.choices) append_item(choices, json_string(choice));
  std::string schema =
      is_choice ? text(R"("enum": [)", choices, ']')
                : text(R"("allOf": [{"$ref": "#/definitions/)", kinds[static_cast<size_t>(attr.kind)], "\"}]");
  if (attr.fallback) append_item(schema, R"("description": )" + json_string("By default " + to_string(*attr.fallback)));
  return text(json_string(attr.name), ": {", schema, '}');
}

/// What a step must be like if its op is `row`.
std::string op_rule(const OpRow& row) {
  std::string input_names;
  for (const InputSpec& input : row.inputs) append_item(input_names, input.name);
  const auto counted = [&](InputSpec::Count count) { return std::ranges::count(row.inputs, count, &InputSpec::count); };
  const int64_t fewest = std::ssize(row.inputs) - counted(InputSpec::Count::optional);
  std::string attrs;
  std::string required_attrs;
  for (const AttrSpec& attr : row.attrs) {
    append_item(attrs, attr_schema(attr));
    if (attr.required) append_item(required_attrs, json_string(attr.name));
  }
  std::string required;
  if (fewest > 0) append_item(required, R"("inputs")");
  if (!required_attrs.empty()) append_item(required, R"("attrs")");
  return text(R"({"if": {"required": ["op"], "properties": {"op": {"const": )", json_string(row.name),
              R"(}}}, "then": {"required": [)", required, R"(], "properties": {"inputs": {"description": )",
              json_string(input_names), R"(, "minItems": )", fewest,
              counted(InputSpec::Count::one_or_more) > 0 ? "" : text(R"(, "maxItems": )", row.inputs.size()), "}, ",
              row.outputs > 0 ? text(R"("outputs": {"maxItems": )", row.outputs, "}, ") : "",
              R"("attrs": {"additionalProperties": false, "required": [)", required_attrs, R"(], "properties": {)",
              attrs, "}}}}}");
}

}  // namespace

std::string case_schema() {
  std::string dtypes;
  for (const DType dtype : all_dtypes) append_item(dtypes, json_string(name_of(dtype)));
  std::string ops;
  std::string rules;
  for (const std::string_view name : step_op_names()) {
    const OpRow& row = *find_step_op(name);
    append_item(ops, text(R"({"const": )", json_string(name), R"(, "description": )", json_string(row.summary), '}'),
                ",\n      ");
    append_item(rules, op_rule(row), ",\n        ");
  }
  return text(opening, R"(    "dtype": {"enum": [)", dtypes, "]},\n", R"(    "op": {"anyOf": [)", "\n      ", ops,
              "\n    ]},", step_opening, rules, "\n      ]\n    }\n  }\n}\n");
}

}  // namespace subgrad::detail
