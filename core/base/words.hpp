#pragma once

#include <span>
#include <string>
#include <string_view>

namespace subgrad::detail {

/// With A to Z lowered, whatever the locale.
std::string lower_case(std::string_view word);

/// The candidate that a misspelt `word` most likely meant. There must be at least one.
std::string_view nearest_word(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace subgrad::detail
