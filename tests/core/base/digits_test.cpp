#include <subgrad/core/base/digits.hpp>

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "support/catch.hpp"

namespace subgrad::detail {
namespace {

TEST_CASE("a double is read as the compiler reads it") {
  CHECK(number_in<double>("0.1") == 0.1);
  CHECK(number_in<double>("-12.5e+3") == -12.5e+3);
  CHECK(number_in<double>("1.E-2") == 1.E-2);
  CHECK(number_in<double>(".5") == .5);
  CHECK(number_in<double>("7e22") == 7e22);
  CHECK(number_in<double>("4.9406564584124654e-324") == std::numeric_limits<double>::denorm_min());
  CHECK(number_in<double>("-inf") == -std::numeric_limits<double>::infinity());
  CHECK(number_in<double>("Infinity") == std::numeric_limits<double>::infinity());
  CHECK(number_in<double>("0.0e99999999999") == 0.0);
  CHECK(std::isnan(number_in<double>("nan").value()));
  CHECK(std::isnan(number_in<double>("-nan(ind)").value()));
  CHECK(std::signbit(number_in<double>("-0.0").value()));
}

TEST_CASE("what is not wholly a double, or is out of its range, is no number") {
  for (const char* word : {"",    ".",    "-",       " 1",      "1 ",   "1,5",     "0x10",   "1.2.3",
                           ".-5", "1.5e", "1e5.0",   "1.5e+-2", "in.f", "1.8e308", "1e-400", "1.0e99999999999",
                           "+1",  "+inf", "1.5e++2", "infinit"}) {
    INFO(word);
    CHECK_FALSE(number_in<double>(word));
  }
}

TEST_CASE("the shortest digits of a double read back as it") {
  std::mt19937_64 bits(1);
  for (int i = 0; i < 5000; ++i) {
    const auto value = std::bit_cast<double>(bits());
    if (!std::isnan(value)) REQUIRE(number_in<double>(digits_of(value)) == value);
  }
}

}  // namespace
}  // namespace subgrad::detail
