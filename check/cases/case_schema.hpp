#pragma once

#include <string>

namespace subgrad::detail {

/// The JSON Schema (draft 7) of case files, with the inputs and attributes of each op of the table.
std::string case_schema();

}  // namespace subgrad::detail
