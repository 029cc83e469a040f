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
  if (digits.empty() || digits.find_first_not_of("0123456789+-.eEinfaINFA") != std::string_view::npos)
    return std::nullopt;
  std::string plain(digits);
  if (const size_t point = digits.find('.'); point != std::string_view::npos) {
    const size_t end = std::min(digits.find_first_not_of("0123456789", point + 1), digits.size());
    std::string_view stated = end == digits.size() ? "e0" : digits.substr(end);
    if (!stated.starts_with('e') && !stated.starts_with('E')) return std::nullopt;
    stated.remove_prefix(stated.substr(1, 1) == "+" && stated.substr(2, 1) != "-" ? 2 : 1);
    const std::optional<int> exponent = number_in<int>(stated);
    if (!exponent) return std::nullopt;
    plain.erase(end).erase(point, 1) += 'e' + std::to_string(*exponent - static_cast<int64_t>(end - point - 1));
  }
  char* end = nullptr;
  errno = 0;
  const double value = std::strtod(plain.c_str(), &end);
  const bool is_lost = errno == ERANGE && (value == 0 || std::isinf(value));
  return *end == '\0' && !is_lost ? std::optional(value) : std::nullopt;
}

}  // namespace subgrad::detail
