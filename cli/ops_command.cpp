// The op table as a list for the terminal, and as a page of the manual.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/words.hpp>
#include <subgrad/ops/table/table.hpp>

#include <iostream>

#include "commands.hpp"

namespace subgrad::cli {
namespace {

using namespace detail;

constexpr const char* introduction = R"(# List of ops

<!-- Generated from the op table: see CONTRIBUTING.md -->

These are the ops of [case files](case-format.md) and [graphs](graphs.md). C++ has the same names, with the signatures in
[the reference](reference.md#ops). [Rules of ops](semantics.md) covers dtypes, NaNs and empty axes.

`[x]` may be left out, `x...` is one or more tensors, and `= value` is the default. An op refuses other dtypes than it
takes with a `DTypeError`; "numbers" are all but bool. Conditions are bool, and indices are integers.
)";

std::string inputs_of(const OpRow& row) {
  std::string list;
  for (const InputSpec& input : row.inputs) {
    append_item(list, input.count == InputSpec::Count::optional
                          ? text("[", input.name, "]")
                          : text(input.name, input.count == InputSpec::Count::one_or_more ? "..." : ""));
  }
  return list;
}

std::string declaration_of(const AttrSpec& attr) {
  if (attr.fallback) return text(attr.name, " = ", to_string(*attr.fallback));
  return attr.required ? attr.name : text("[", attr.name, "]");
}

std::string values_of(const AttrSpec& attr) {
  constexpr const char* kinds[] = {"bool", "integer", "number", "integers", "text"};
  if (attr.choices.empty()) return kinds[static_cast<size_t>(attr.kind)];
  if (attr.choices.size() == all_dtypes.size() && dtype_named(attr.choices.front())) return "a dtype";
  std::string list;
  for (const char* choice : attr.choices) append_item(list, choice);
  return list;
}

std::string as_markdown(std::string_view words) {
  std::string escaped;
  for (const char c : words) {
    if (std::string_view("\\|*<[`").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

void print_line(const OpRow& row) {
  std::string arguments = inputs_of(row);
  for (const AttrSpec& attr : row.attrs) append_item(arguments, declaration_of(attr));
  std::cout << row.name << '(' << arguments << "): " << row.summary << '\n';
}

void print_table_row(const OpRow& row) {
  constexpr const char* dtypes[] = {"any", "numbers", "floats", "integers", "integers, bool"};
  std::cout << "| `" << row.name << '(' << inputs_of(row) << ")` | ";
  for (const AttrSpec& attr : row.attrs) {
    std::cout << (&attr == row.attrs.data() ? "`" : "<br>`") << declaration_of(attr) << "` (" << values_of(attr) << ')';
  }
  std::cout << " | " << (row.inputs.empty() ? "" : dtypes[static_cast<size_t>(row.dtypes)]) << " | "
            << as_markdown(row.summary) << " |\n";
}

}  // namespace

ExitCode ops_command(bool markdown) {
  if (markdown) std::cout << introduction;
  for (const OpFamily& family : op_families()) {
    if (markdown)
      std::cout << "\n## " << family.title << "\n\n| Op | Attributes | Takes | Result |\n|---|---|---|---|\n";
    for (const OpRow& row : family.rows) markdown ? print_table_row(row) : print_line(row);
  }
  return success;
}

}  // namespace subgrad::cli
