#pragma once

#include <string>
#include <string_view>

namespace subgrad::detail {

/// A user's name on one line: control characters, and bytes that are not UTF-8, are spelled out.
std::string printable(std::string_view name);

/// For use between the quotes of a label, where Graphviz also expands escapes such as \N, and HTML entities.
/// A very long name is cut short.
std::string label_text(std::string_view name);

}  // namespace subgrad::detail
