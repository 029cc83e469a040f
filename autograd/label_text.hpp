#pragma once

#include <string>
#include <string_view>

namespace subgrad::detail {

/// A user's name on one line: control characters are spelled out.
std::string printable(std::string_view name);

/// For use between the quotes of a label, where Graphviz also expands escapes such as \N, and HTML entities.
std::string label_text(std::string_view name);

}  // namespace subgrad::detail
