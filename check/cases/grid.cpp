#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/cases/grid.hpp>
#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/step_json.hpp>

namespace subgrad::detail {
namespace {

bool is_null(JsonValue json) { return json.describe() == "null"; }

void for_each_choice(JsonValue list, FunctionRef<void(JsonValue)> visit) {
  if (list.size() == 0) list.fail("the list is empty, so the grid would have no case");
  for (size_t i = 0; i < list.size(); ++i) visit(list[i]);
}

const OpRow& read_row(JsonValue json) {
  Names names = step_op_names();
  std::erase(names, grad_step);
  return *find_op(json.one_of(names, "op"));
}

Shape read_shape(JsonValue json, const CaseLimits& limits) {
  try {
    Shape shape = json.integers();
    if (numel(shape) > limits.elements) json.fail("shape ", shape, " is above ", run_limits(limits).elements);
    return shape;
  } catch (const ShapeError& error) {
    json.fail(error.what());
  }
}

CallShapes read_call_shapes(JsonValue json, const OpRow& row, const CaseLimits& limits) {
  CallShapes shapes;
  if (json.size() == 0 || !json[0].is_list()) {
    for (const InputSpec& input : row.inputs) {
      if (input.count == InputSpec::Count::optional) break;
      shapes.insert(shapes.end(), input.count == InputSpec::Count::one_or_more ? 2 : 1, read_shape(json, limits));
    }
    return shapes;
  }
  try {
    check_input_count(row, json.size());
  } catch (const ValueError& error) {
    json.fail(error.what());
  }
  for (size_t i = 0; i < json.size(); ++i) {
    const bool is_optional = i < row.inputs.size() && row.inputs[i].count == InputSpec::Count::optional;
    shapes.push_back(is_optional && is_null(json[i]) ? std::nullopt : std::optional(read_shape(json[i], limits)));
  }
  return shapes;
}

std::vector<AttrChoices> read_attr_choices(JsonValue grid, const OpRow& row) {
  const std::optional<JsonValue> attrs = grid.find("attrs");
  Names names;
  for (const AttrSpec& spec : row.attrs) names.emplace_back(spec.name);
  if (attrs) attrs->allow_keys(names, text(row.name, " attribute"));
  std::vector<AttrChoices> all;
  for (const AttrSpec& spec : row.attrs) {
    const std::optional<JsonValue> list = attrs ? attrs->find(spec.name) : std::nullopt;
    if (!list && spec.required)
      attrs.value_or(grid).fail(row.name, " needs values for the attribute \"", spec.name, '"');
    if (!list) continue;
    AttrChoices& choices = all.emplace_back(AttrChoices{spec.name, {}});
    for_each_choice(*list, [&](JsonValue value) {
      choices.values.push_back(is_null(value) && !spec.required ? std::nullopt : std::optional(read_attr(value, spec)));
    });
  }
  return all;
}

Grid read_grid(JsonValue json, const OpRow& row, const CaseLimits& limits) {
  Grid grid{&row, {}, {}, {}, read_attr_choices(json, row)};
  if (row.inputs.empty()) {
    if (json.find("shapes") || json.find("dtypes") || json.find("values")) {
      json.fail(row.name, R"( has no inputs, so it takes no "shapes", "dtypes" or "values"; use "attrs")");
    }
    grid.shapes.emplace_back();
  } else {
    for_each_choice(json.at("shapes"),
                    [&](JsonValue each) { grid.shapes.push_back(read_call_shapes(each, row, limits)); });
  }
  if (const std::optional<JsonValue> dtypes = json.find("dtypes")) {
    for_each_choice(*dtypes, [&](JsonValue each) { grid.dtypes.push_back(read_dtype(each)); });
  } else {
    grid.dtypes.push_back(DType::float32);
  }
  if (const std::optional<JsonValue> values = json.find("values")) {
    for_each_choice(*values, [&](JsonValue each) {
      grid.ties.push_back(each.one_of({"uniform", "ties"}, "kind of values") == "ties");
    });
  } else {
    grid.ties.push_back(false);
  }
  if (const std::optional<JsonValue> gradients = json.find("gradients")) grid.gradients = gradients->flag();
  if (const std::optional<JsonValue> tolerance = json.find("tolerance")) grid.tolerance = read_tolerance(*tolerance);
  return grid;
}

}  // namespace

double Grid::combinations() const {
  double count =
      static_cast<double>(shapes.size()) * static_cast<double>(dtypes.size()) * static_cast<double>(ties.size());
  for (const AttrChoices& attr : attrs) count *= static_cast<double>(attr.values.size());
  return count;
}

double Grid::input_bytes() const {
  double elements = 0;
  for (const CallShapes& call : shapes) {
    for (const std::optional<Shape>& shape : call) elements += shape ? static_cast<double>(numel(*shape)) : 0;
  }
  double item_bytes = 0;
  for (const DType dtype : dtypes) item_bytes += static_cast<double>(item_size(dtype));
  return elements * item_bytes * combinations() / static_cast<double>(shapes.size() * dtypes.size());
}

GridFile read_grids(JsonValue file, const CaseLimits& limits) {
  check_header(file, {"version", "grids", "seed", "note"});
  GridFile result;
  if (const std::optional<JsonValue> seed = file.find("seed")) result.seed = seed->integer();
  for_each_choice(file.at("grids"), [&](JsonValue json) {
    json.allow_keys({"op", "shapes", "dtypes", "attrs", "values", "gradients", "tolerance"});
    std::set<const OpRow*> rows;
    const auto add = [&](JsonValue op) {
      const OpRow& row = read_row(op);
      if (!rows.insert(&row).second) op.fail("the op ", row.name, " is listed twice");
      result.grids.push_back(read_grid(json, row, limits));
    };
    json.at("op").is_list() ? for_each_choice(json.at("op"), add) : add(json.at("op"));
  });
  return result;
}

}  // namespace subgrad::detail
