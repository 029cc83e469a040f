// `number_in<double>` must agree with `std::from_chars`, which it stands in for.

#include <subgrad/core/base/digits.hpp>

#include <cmath>

#include "harness.hpp"

using namespace subgrad;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view digits = fuzz::as_text(data, size);
  const std::optional<double> ours = detail::number_in<double>(digits);
  double theirs = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + size, theirs);
  fuzz::require(ours.has_value() == (error == std::errc() && end == digits.data() + size), "only one reads a number");
  if (!ours) return 0;
  fuzz::require(std::isnan(theirs) ? std::isnan(*ours) : *ours == theirs, "the values differ");
  fuzz::require(std::signbit(*ours) == std::signbit(theirs), "the signs differ");
  return 0;
}
