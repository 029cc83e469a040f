#include <subgrad/graph/execute.hpp>
#include <subgrad/graph/json.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

const AttrSpec& attr_spec(const OpRow& row, const std::string& name) {
  const auto spec = std::ranges::find(row.attrs, name, &AttrSpec::name);
  if (spec == row.attrs.end()) fail<ValueError>(row.name, ": there is no attribute ", json_string(name));
  return *spec;
}

void check_attrs(const Step& step, const OpRow& row) {
  for (const Attrs::Entry& attr : step.attrs) check_attr(attr_spec(row, attr.name), attr.value);
  for (const LinkedAttr& attr : step.linked_attrs) {
    if (attr_spec(row, attr.name).kind == AttrSpec::Kind::choice) {
      fail<ValueError>(row.name, ": the attribute \"", attr.name, "\" is a word, and cannot come from a tensor");
    }
  }
  for (const AttrSpec& spec : row.attrs) {
    const auto given =
        std::ranges::count(step.linked_attrs, spec.name, &LinkedAttr::name) + (step.attrs.has(spec.name) ? 1 : 0);
    if (given > 1) fail<ValueError>(row.name, ": the attribute \"", spec.name, "\" is given twice");
    if (given == 0 && spec.required) fail<ValueError>(row.name, ": the attribute \"", spec.name, "\" is required");
  }
}

}  // namespace

std::vector<std::string> names_read_by(const Step& step) {
  std::vector<std::string> names = step.inputs;
  std::erase(names, "");
  for (const LinkedAttr& attr : step.linked_attrs) names.push_back(attr.from);
  return names;
}

void check_step(const Step& step) {
  const OpRow& row = step_op(step.op);
  check_input_count(row, step.inputs.size());
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const InputSpec& spec = row.input(i);
    if (step.inputs[i].empty() && spec.count != InputSpec::Count::optional) {
      fail<ValueError>(row.name, ": the input \"", spec.name, "\" cannot be left out");
    }
  }
  check_attrs(step, row);
  if (row.outputs != 0 && std::ssize(step.outputs) > row.outputs) {
    fail<ValueError>(row.name, ": the step names ", step.outputs.size(), " outputs, but the op gives ", row.outputs);
  }
}

}  // namespace subgrad::detail
