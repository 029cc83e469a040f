#pragma once

#include <string>
#include <string_view>

namespace subgrad::detail {

/// A user's text for an XML element or attribute. What XML cannot hold at all, a control character or a byte that is
/// not UTF-8, becomes the replacement character.
std::string xml_text(std::string_view words);

}  // namespace subgrad::detail
