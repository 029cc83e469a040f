#include <subgrad/check/cases/case.hpp>
#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/graph/control_steps.hpp>
#include <subgrad/graph/step_json.hpp>

#include <cmath>

namespace subgrad::detail {
namespace {

constexpr int64_t format_version = 1;

/// The members of an object that may be left out.
std::vector<std::pair<std::string, JsonValue>> members_of(JsonValue json, std::string_view key) {
  const std::optional<JsonValue> object = json.find(key);
  return object ? object->members() : std::vector<std::pair<std::string, JsonValue>>();
}

std::optional<double> read_bound(JsonValue tolerance, std::string_view key) {
  const std::optional<JsonValue> json = tolerance.find(key);
  if (!json) return std::nullopt;
  const auto bound = json->number().as<double>();
  if (!std::isfinite(bound) || bound < 0) json->fail("a tolerance is finite and at least 0, not ", json->describe());
  return bound;
}

/// The inputs and the upstream gradients are all alive at once.
void count_bytes(const TensorLiteral& literal, JsonValue place, Tally& memory) {
  if (memory.admits(numel(literal.shape()) * item_size(literal.dtype().value_or(DType::float32)))) return;
  place.fail("the tensors of the case are above ", memory.limit);
}

/// Reads the inputs, and returns their names.
Scope read_inputs(JsonValue json, Tally& memory, TensorFiles* files, Case& test) {
  Scope names;
  for (const auto& [name, value] : members_of(json, "inputs")) {
    names.define(name, value);
    count_bytes(test.inputs.try_emplace(name, value, DType::float32, files).first->second, value, memory);
  }
  return names;
}

/// Reads the steps, and returns the names of the inputs and the results.
Scope read_steps(JsonValue steps, const Limit& limit, const Scope& inputs, Case& test) {
  if (std::cmp_greater(steps.size(), limit.most)) steps.fail(steps.size(), " steps are above ", limit);
  Scope scope = inputs;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = test.steps.emplace_back(read_step(steps[i], scope));
    if (find_control_step(step.op) != nullptr) steps[i].at("op").fail("only a graph can have the step ", step.op);
    if (step.op != grad_step) continue;
    inputs.require(step.inputs[1], steps[i].at("inputs")[1], "case input");
    test.tracked.insert(step.inputs[1]);
  }
  return scope;
}

NamedLiterals read_by_result(JsonValue json, std::string_view key, const Scope& scope, TensorFiles* files) {
  NamedLiterals literals;
  for (const auto& [name, value] : members_of(json, key)) {
    scope.require(name, value);
    literals.try_emplace(name, value, std::nullopt, files);
  }
  return literals;
}

void read_expected_grads(JsonValue json, const Scope& inputs, TensorFiles* files, Case& test) {
  for (const auto& [name, value] : members_of(json, "expected_grads")) {
    inputs.require(name, value, "case input");
    test.expected_grads.try_emplace(name, value, floating_dtype(test.inputs.at(name).dtype().value()), files);
    test.tracked.insert(name);
  }
  const bool seeded = json.find("grad_outputs") ? !test.grad_outputs.empty() : !test.steps.empty();
  if (!test.expected_grads.empty() && !seeded) {
    json.at("expected_grads").fail(R"(there is no result to differentiate; name one under "grad_outputs")");
  }
}

void check_text(JsonValue json, std::string_view key) {
  if (const std::optional<JsonValue> value = json.find(key)) value->string();
}

void read_case(JsonValue json, const CaseLimits& limits, TensorFiles* files, Case& test) {
  if (const std::optional<JsonValue> name = json.find("name")) test.name = name->string();
  json.allow_keys(
      {"name", "note", "inputs", "steps", "expected", "grad_outputs", "expected_grads", "tolerance", "error"});
  check_text(json, "note");
  Tally memory{run_limits(limits).bytes};
  const Scope inputs = read_inputs(json, memory, files, test);
  const Scope scope = read_steps(json.at("steps"), step_limit(limits), inputs, test);
  test.expected = read_by_result(json, "expected", scope, files);
  test.grad_outputs = read_by_result(json, "grad_outputs", scope, files);
  for (const auto& [name, literal] : test.grad_outputs) count_bytes(literal, json.at("grad_outputs"), memory);
  read_expected_grads(json, inputs, files, test);
  if (const std::optional<JsonValue> tolerance = json.find("tolerance")) test.tolerance = read_tolerance(*tolerance);
  if (const std::optional<JsonValue> error = json.find("error")) {
    test.error = error->one_of({"shape", "axis", "dtype", "value", "autograd"}, "kind of error");
  }
  if (test.expected.empty() && test.expected_grads.empty() && test.error.empty()) {
    json.fail(R"(the case checks nothing; give it "expected", "expected_grads" or "error")");
  }
}

}  // namespace

void check_header(JsonValue file, const Names& keys) {
  // A newer file may have keys that this reader does not know, and its version is then the cause to name.
  const std::optional<JsonValue> version = file.find("version");
  if (version && version->integer() != format_version) {
    version->fail("version ", version->integer(), " is not supported; this subgrad reads version ", format_version);
  }
  file.allow_keys(keys);
  if (!version) file.fail(R"(the key "version" is missing; add "version": )", format_version);
  check_text(file, "note");
  check_text(file, "$schema");
}

Tolerance read_tolerance(JsonValue json) {
  if (json.is_string()) {
    json.one_of({"exact"}, "tolerance");
    return {.exact = true};
  }
  if (!json.is_object())
    json.fail(R"(expected {"rtol": r, "atol": a}, {"ulp": n} or "exact", found )", json.describe());
  json.allow_keys({"rtol", "atol", "ulp"});
  Tolerance tolerance{.rtol = read_bound(json, "rtol"), .atol = read_bound(json, "atol")};
  if (read_bound(json, "ulp")) {
    if (tolerance.rtol || tolerance.atol) json.fail(R"(give either "ulp", or "rtol" and "atol")");
    tolerance.ulp = json.at("ulp").integer();
  }
  return tolerance;
}

std::vector<Case> read_cases(JsonValue file, const CaseLimits& limits, TensorFiles* files) {
  const Budget budget(run_limits(limits));
  check_header(file, {"version", "cases", "note", "$schema"});
  const JsonValue list = file.at("cases");
  std::vector<Case> cases;
  for (size_t i = 0; i < list.size(); ++i) {
    Case& test = cases.emplace_back();
    test.name = text("cases[", i, "]");
    try {
      read_case(list[i], limits, files, test);
    } catch (const IoError& error) {
      throw IoError(text("case ", json_string(test.name), ": ", error.what()));
    }
  }
  return cases;
}

}  // namespace subgrad::detail
