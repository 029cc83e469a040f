#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/check/cases/grid.hpp>
#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/step_json.hpp>

#include <algorithm>
#include <cmath>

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

CallDTypes read_call_dtypes(JsonValue json, const Grid& grid) {
  if (!json.is_list()) return {read_dtype(json)};
  CallDTypes dtypes;
  for (size_t i = 0; i < json.size(); ++i) dtypes.push_back(read_dtype(json[i]));
  for (const CallShapes& shapes : grid.shapes) {
    if (shapes.size() != dtypes.size())
      json.fail("there are ", dtypes.size(), " dtypes, but a call of ", grid.row->name, " has ", shapes.size(),
                " inputs");
  }
  return dtypes;
}

/// A range must have room in every dtype that it is drawn in.
GridValues read_range(JsonValue json, const Grid& grid) {
  json.allow_keys({"min", "max"});
  const Scalar low = json.at("min").number();
  const Scalar high = json.at("max").number();
  const auto shown = [](Scalar bound) { return element_text(bound, bound.dtype()); };
  const std::string name = text("from ", shown(low), " to ", shown(high));
  const bool are_whole = !is_floating(low.dtype()) && !is_floating(high.dtype());
  if (are_whole ? low.as<int64_t>() > high.as<int64_t>() : !(low.as<double>() <= high.as<double>()))
    json.fail("the range ", name, " is empty");
  for (const CallDTypes& dtypes : grid.dtypes) {
    for (size_t i = 0; i < dtypes.size(); ++i) {
      if (dtypes.size() > 1 && !is_operand(*grid.row, i, dtypes[i])) continue;
      const auto fits = [&](Scalar bound) {
        return is_floating(dtypes[i]) ? std::abs(bound.as<double>()) <= largest_finite(dtypes[i])
                                      : bound.fits(dtypes[i]);
      };
      if (!fits(low) || !fits(high)) json.fail("the range ", name, " has an end that ", dtypes[i], " cannot hold");
    }
  }
  return {.name = name, .range = std::pair(low, high)};
}

GridValues read_values(JsonValue json, const Grid& grid) {
  if (json.is_object()) return read_range(json, grid);
  Names names{"uniform", "ties"};
  names.insert(names.end(), hard_names.begin(), hard_names.end());
  const std::string& name = json.one_of(names, "kind of values");
  if (name == "uniform") return {};
  if (name == "ties") return {name, true};
  return {name, false, static_cast<Hard>(std::ranges::find(hard_names, name) - hard_names.begin())};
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
    for_each_choice(*dtypes, [&](JsonValue each) { grid.dtypes.push_back(read_call_dtypes(each, grid)); });
  } else {
    grid.dtypes.push_back({DType::float32});
  }
  if (const std::optional<JsonValue> values = json.find("values")) {
    for_each_choice(*values, [&](JsonValue each) { grid.values.push_back(read_values(each, grid)); });
  } else {
    grid.values.emplace_back();
  }
  if (const std::optional<JsonValue> gradients = json.find("gradients")) grid.gradients = gradients->flag();
  if (const std::optional<JsonValue> tolerance = json.find("tolerance")) grid.tolerance = read_tolerance(*tolerance);
  return grid;
}

}  // namespace

double Grid::combinations() const {
  double count =
      static_cast<double>(shapes.size()) * static_cast<double>(dtypes.size()) * static_cast<double>(values.size());
  for (const AttrChoices& attr : attrs) count *= static_cast<double>(attr.values.size());
  return count;
}

double Grid::input_bytes() const {
  double elements = 0;
  for (const CallShapes& call : shapes) {
    for (const std::optional<Shape>& shape : call) elements += shape ? static_cast<double>(numel(*shape)) : 0;
  }
  double item_bytes = 0;
  for (const CallDTypes& call : dtypes)
    item_bytes += static_cast<double>(item_size(std::ranges::max(call, {}, item_size)));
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
