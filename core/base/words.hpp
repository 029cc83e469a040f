#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace subgrad::detail {

/// With A to Z lowered, whatever the locale.
std::string lower_case(std::string_view word);

/// `name` as part of a file name: lower-case letters, digits and `_`, with one `gap` for each run of anything else.
std::string file_stem(std::string_view name, char gap);

/// Adds `item` to `list`, after `separator` unless the list is empty so far.
inline void append_item(std::string& list, std::string_view item, std::string_view separator = ", ") {
  list.append(list.empty() ? std::string_view() : separator).append(item);
}

/// The candidate that a misspelt `word` most likely meant. There must be at least one.
std::string_view nearest_word(std::string_view word, std::span<const std::string_view> candidates);

/// The bytes of the character that `words` start with, or 0 if it is not UTF-8, or XML does not allow it.
size_t character_length(std::string_view words);

/// Whether `word` is among the space-separated `words`.
bool is_among(std::string_view word, std::string_view words);

}  // namespace subgrad::detail
