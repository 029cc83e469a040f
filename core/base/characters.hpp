#pragma once

#include <cstddef>
#include <string_view>

namespace subgrad::detail {

/// The bytes of the character that `words` start with, or 0 if it is not UTF-8, or XML does not allow it.
size_t character_length(std::string_view words);

}  // namespace subgrad::detail
