#pragma once

#include <subgrad/check/replay.hpp>
#include <subgrad/core/base/function_ref.hpp>

namespace subgrad::detail {

/// Reads each path: a file, or a folder searched at any depth for `*.json`. What cannot be used goes to `on_error` as a
/// message, and the rest is still read.
void for_each_case_file(const std::vector<std::string>& paths, const CaseLimits& limits,
                        FunctionRef<void(const CaseFile&)> on_file, FunctionRef<void(const std::string&)> on_error);

/// Whether there are no filters, or `file` or `name` holds one of them. `*` in a filter stands for any text.
bool is_selected(const std::vector<std::string>& filters, std::string_view file, std::string_view name);

}  // namespace subgrad::detail
