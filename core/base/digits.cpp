#include <subgrad/core/base/digits.hpp>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>

namespace subgrad::detail {

// Before version 20, libc++ has no `from_chars` for a double. `strtod` takes its decimal point from the locale, so the
// point is moved into the exponent.
template <>
std::optional<double> number_in<double>(std::string_view digits) {
  // `strtod` takes more: a space or a plus in front, and hexadecimal.
  const bool is_word = digits.find_first_of("inIN") == (digits.starts_with('-') ? 1 : 0);
  if (digits.empty() || digits.starts_with('+')) return std::nullopt;
  if (!is_word && digits.find_first_not_of("0123456789+-.eE") != std::string_view::npos) return std::nullopt;
  std::string plain(digits);
  if (const size_t point = digits.find('.'); point != std::string_view::npos && !is_word) {
    const size_t end = std::min(digits.find_first_not_of("0123456789", point + 1), digits.size());
    std::string_view stated = end == digits.size() ? "e0" : digits.substr(end);
    if (!stated.starts_with('e') && !stated.starts_with('E')) return std::nullopt;
    stated.remove_prefix(stated.substr(1, 1) == "+" && stated.substr(2, 1) != "-" ? 2 : 1);
    plain.erase(point, 1);
    // An exponent that is no `int` stays as it is: it is malformed, or so large that the point makes no difference.
    if (const std::optional<int> exponent = number_in<int>(stated))
      plain.erase(end - 1) += 'e' + std::to_string(*exponent - static_cast<int64_t>(end - point - 1));
  }
  char* end = nullptr;
  errno = 0;
  const double value = std::strtod(plain.c_str(), &end);
  const bool is_lost = errno == ERANGE && (value == 0 || std::isinf(value));
  return end == plain.data() + plain.size() && !is_lost ? std::optional(value) : std::nullopt;
}

}  // namespace subgrad::detail
