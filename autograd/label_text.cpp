#include <subgrad/autograd/label_text.hpp>
#include <subgrad/core/base/fail.hpp>

namespace subgrad::detail {

std::string printable(std::string_view name) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    result += byte < 0x20 || byte == 0x7f ? text("\\x", digits[byte >> 4U], digits[byte & 15U]) : std::string(1, c);
  }
  return result;
}

std::string label_text(std::string_view name) {
  std::string result;
  for (const char c : printable(name)) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
    if (c == '&') result += "amp;";
  }
  return result;
}

}  // namespace subgrad::detail
