#pragma once

// Numbers as text and back, whatever the locale.

#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace subgrad::detail {

/// The shortest text that reads back as `value`, unless `options` give a format and a precision. At most 64 characters.
template <class T, class... Options>
std::string digits_of(T value, Options... options) {
  std::array<char, 64> buffer{};
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value, options...).ptr};
}

/// Nothing unless all of `digits` is a number that `T` holds.
template <class T>
std::optional<T> number_in(std::string_view digits) {
  T value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(value) : std::nullopt;
}
template <>
std::optional<double> number_in<double>(std::string_view digits);

}  // namespace subgrad::detail
