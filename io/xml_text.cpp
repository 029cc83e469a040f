#include <subgrad/core/base/words.hpp>
#include <subgrad/io/xml_text.hpp>

namespace subgrad::detail {

std::string xml_text(std::string_view words) {
  std::string result;
  while (!words.empty()) {
    const size_t length = character_length(words);
    // clang-format off
    switch (words[0]) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      default: result += length > 0 ? words.substr(0, length) : "\xEF\xBF\xBD";
    }
    // clang-format on
    words.remove_prefix(length > 0 ? length : 1);
  }
  return result;
}

}  // namespace subgrad::detail
