#pragma once

#include <subgrad/check/replay.hpp>
#include <subgrad/core/base/function_ref.hpp>

namespace subgrad::detail {

/// Reads each path: a file, or a folder searched at any depth for `*.json`. What cannot be used goes to `on_error` as a
/// message, and the rest is still read. An ONNX test folder goes to `on_onnx`, and is not searched.
void for_each_case_file(const std::vector<std::string>& paths, const CaseLimits& limits,
                        FunctionRef<void(const CaseFile&)> on_file, FunctionRef<void(const std::string&)> on_error,
                        const std::function<void(const std::string&)>& on_onnx = {});

/// How the names of the data sets in an ONNX test folder start.
inline constexpr std::string_view onnx_data_set = "test_data_set_";
/// The last part of the folder's path.
std::string onnx_test_name(const std::string& folder);

/// Whether `words` hold the parts of `filter` between its stars, in order.
bool holds_parts(std::string_view words, std::string_view filter);

/// Whether there are no filters, or `file` or `name` holds one of them. `*` in a filter stands for any text.
bool is_selected(const std::vector<std::string>& filters, std::string_view file, std::string_view name);

}  // namespace subgrad::detail
