#include <subgrad/autograd/engine/label_text.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/words.hpp>

namespace subgrad::detail {

std::string printable(std::string_view name) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  while (!name.empty()) {
    const auto byte = static_cast<unsigned char>(name[0]);
    const size_t length = byte < 0x20 || byte == 0x7f ? 0 : character_length(name);
    result += length > 0 ? std::string(name.substr(0, length)) : text("\\x", digits[byte >> 4U], digits[byte & 15U]);
    name.remove_prefix(length > 0 ? length : 1);
  }
  return result;
}

std::string label_text(std::string_view name) {
  constexpr size_t longest = 1000;  // Graphviz refuses a string of over 16 KiB
  std::string result;
  for (const char c : printable(name)) {
    const bool continues_a_character = (static_cast<unsigned char>(c) & 0xC0U) == 0x80;
    if (result.size() >= longest && !continues_a_character) return result + "...";
    if (c == '"' || c == '\\') result += '\\';
    result += c;
    if (c == '&') result += "amp;";
  }
  return result;
}

}  // namespace subgrad::detail
