#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/ops/table/table.hpp>

#include <algorithm>
#include <unordered_map>

namespace subgrad::detail {
namespace {

void check_choice(const AttrSpec& spec, const std::string& word) {
  if (spec.choices.empty() || std::ranges::find(spec.choices, word) != spec.choices.end()) return;
  std::string choices;
  for (const char* choice : spec.choices) append_item(choices, choice);
  fail<ValueError>("the attribute \"", spec.name, "\" cannot be \"", word, "\"; use one of ", choices);
}

/// `attrs`, checked, with the fallbacks added.
Attrs completed(const OpRow& row, Attrs attrs) {
  for (const Attrs::Entry& entry : attrs) {
    const auto spec = std::ranges::find(row.attrs, entry.name, &AttrSpec::name);
    if (spec == row.attrs.end()) fail<ValueError>(row.name, ": there is no attribute \"", entry.name, "\"");
    check_attr(*spec, entry.value);
  }
  for (const AttrSpec& spec : row.attrs) {
    if (spec.required && !attrs.has(spec.name))
      fail<ValueError>(row.name, ": the attribute \"", spec.name, "\" is required");
  }
  return with_defaults(row, std::move(attrs));
}

}  // namespace

const OpRow* find_op(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const OpRow*> rows;
    for (const OpFamily& family : op_families()) {
      for (const OpRow& row : family.rows) rows.emplace(row.name, &row);
    }
    return rows;
  }();
  const auto found = by_name.find(name);
  return found != by_name.end() ? found->second : nullptr;
}

Attrs with_defaults(const OpRow& row, Attrs attrs, std::span<const PendingAttr> pending) {
  for (const AttrSpec& spec : row.attrs) {
    const bool is_given = attrs.has(spec.name) || std::ranges::count(pending, spec.name, &PendingAttr::name) > 0;
    if (spec.fallback && !is_given) attrs.set(spec.name, *spec.fallback);
  }
  return attrs;
}

std::string input_name(const OpRow& row, size_t position) {
  const InputSpec& spec = row.input(position);
  return spec.count == InputSpec::Count::one_or_more ? text(spec.name, position) : spec.name;
}

bool is_operand(const OpRow& row, size_t position, DType dtype) {
  const InputSpec& spec = row.input(position);
  if (spec.domain == Domain::index || spec.domain == Domain::condition) return is_floating(dtype);
  return dtype != DType::boolean || std::string_view(spec.name) != "mask";
}

void check_input_count(const OpRow& row, size_t count) {
  const size_t most = row.inputs.size();
  const size_t least = most - std::ranges::count(row.inputs, InputSpec::Count::optional, &InputSpec::count);
  const bool open_ended = most > 0 && row.inputs.back().count == InputSpec::Count::one_or_more;
  if (count >= least && (count <= most || open_ended)) return;
  const std::string range = open_ended ? " or more" : most > least ? text(" to ", most) : "";
  fail<ValueError>(row.name, " takes ", least, range, least == 1 && range.empty() ? " input" : " inputs", ", not ",
                   count);
}

void check_attr(const AttrSpec& spec, const AttrValue& value) {
  Attrs attrs;
  attrs.set(spec.name, value);
  // Each accessor refuses a value of another kind.
  switch (spec.kind) {
    case AttrSpec::Kind::flag:
      return static_cast<void>(attrs.flag(spec.name));
    case AttrSpec::Kind::integer:
      return static_cast<void>(attrs.integer(spec.name));
    case AttrSpec::Kind::number:
      return static_cast<void>(attrs.number(spec.name));
    case AttrSpec::Kind::integers:
      return static_cast<void>(attrs.integers(spec.name));
    case AttrSpec::Kind::choice:
      return check_choice(spec, attrs.word(spec.name));
  }
}

Outputs run_op(const OpRow& row, Inputs inputs, const Attrs& attrs) {
  check_input_count(row, inputs.size());
  std::vector<Tensor> padded(inputs.begin(), inputs.end());
  padded.resize(std::max(inputs.size(), row.inputs.size()));
  return row.run(padded, completed(row, attrs));
}

}  // namespace subgrad::detail
