#include <subgrad/core/base/characters.hpp>

#include <array>
#include <bit>

namespace subgrad::detail {

size_t character_length(std::string_view words) {
  const auto lead = static_cast<unsigned char>(words[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return lead >= ' ' || lead == '\t' || lead == '\n' || lead == '\r' ? 1 : 0;
  if (length == 1 || length > 4 || length > words.size()) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (const unsigned char next : words.substr(1, length - 1)) {
    if (std::countl_one(next) != 1) return 0;
    code = code << 6U | (next & 0x3FU);
  }
  constexpr std::array<char32_t, 3> lowest_of_length{0x80, 0x800, 0x10000};
  const bool excluded = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
  return code >= lowest_of_length.at(length - 2) && !excluded ? length : 0;
}

}  // namespace subgrad::detail
