#include <locale>
#include <sstream>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

// The expected strings are what print() gives in NumPy 2.5.

TEST_CASE("floats line up at the point, with the fewest digits that identify them") {
  CHECK(to_string(tensor({{5.F, 1.F}, {20.F, 1.F}})) == "[[ 5.  1.]\n [20.  1.]]");
  CHECK(to_string(tensor({1.5F, -10.25F, 100.F})) == "[  1.5  -10.25 100.  ]");
  CHECK(to_string(tensor({0.1F, 1.F / 3})) == "[0.1        0.33333334]");
  CHECK(to_string(tensor({0.1, 1.0 / 3})) == "[0.1        0.33333333]");
  CHECK(to_string(tensor({Float16(0.1), Float16(1.0 / 3), Float16(0x1p-6)})) == "[0.1     0.3333  0.01563]");
  CHECK(to_string(tensor({0.999999999999, 2.0})) == "[1. 2.]");
  CHECK(to_string(tensor({-0.0, 0.0})) == "[-0.  0.]");
}

TEST_CASE("bfloat16, which NumPy lacks, prints by the same rules") {
  CHECK(to_string(tensor({BFloat16(0.1), BFloat16(3.14159)})) == "[0.1  3.14]");
}

TEST_CASE("very large, very small and far-apart floats print in scientific notation") {
  CHECK(to_string(tensor({1.0, 1000.0})) == "[   1. 1000.]");
  CHECK(to_string(tensor({1.0, 1001.0})) == "[1.000e+00 1.001e+03]");
  CHECK(to_string(tensor({1e6F})) == "[1.e+06]");
  CHECK(to_string(tensor({1e6})) == "[1000000.]");
  CHECK(to_string(tensor({1e8})) == "[1.e+08]");
  CHECK(to_string(tensor({1e-5F, 1.2345678F})) == "[9.9999997e-06 1.2345678e+00]");
  CHECK(to_string(tensor({1e-100, -1.5})) == "[ 1.0e-100 -1.5e+000]");
}

TEST_CASE("nan, inf, bools and integers align to the right") {
  CHECK(to_string(tensor({nan, 1.5, -inf})) == "[ nan  1.5 -inf]");
  CHECK(to_string(tensor({nan, inf})) == "[nan inf]");
  CHECK(to_string(tensor({1e10, nan, 0.0})) == "[1.e+10    nan 0.e+00]");
  CHECK(to_string(tensor({true, false})) == "[ True False]");
  CHECK(to_string(tensor({true})) == "[ True]");
  CHECK(to_string(tensor<int8_t>({-128, 5})) == "[-128    5]");
  CHECK(to_string(tensor<int64_t>({INT64_MIN, 1})) == "[-9223372036854775808                    1]");
}

TEST_CASE("a scalar prints bare, with all of its digits") {
  CHECK(to_string(tensor(1.F)) == "1.0");
  CHECK(to_string(tensor(0.1F)) == "0.1");
  CHECK(to_string(tensor(1.0 / 3)) == "0.3333333333333333");
  CHECK(to_string(tensor(1e16)) == "1e+16");
  CHECK(to_string(tensor(1.5e-7)) == "1.5e-07");
  CHECK(to_string(tensor(1e6F)) == "1e+06");
  CHECK(to_string(tensor(Float16(65504.F))) == "6.55e+04");
  CHECK(to_string(tensor(true)) == "True");
  CHECK(to_string(tensor(-7)) == "-7");
}

TEST_CASE("empty and undefined tensors print as such") {
  CHECK(to_string(zeros({3, 0})) == "[]");
  CHECK(to_string(Tensor()) == "undefined");
}

TEST_CASE("blocks are set apart, and rows wrap at 75 columns") {
  CHECK(to_string(reshape(arange(8), {2, 2, 2})) == "[[[0 1]\n  [2 3]]\n\n [[4 5]\n  [6 7]]]");
  CHECK(to_string(arange(0, 4, 0.25)) ==
        "[0.   0.25 0.5  0.75 1.   1.25 1.5  1.75 2.   2.25 2.5  2.75 3.   3.25\n"
        " 3.5  3.75]");
  CHECK(to_string(reshape(arange(44), {1, 1, 44})) ==
        "[[[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22\n"
        "   23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43]]]");
}

TEST_CASE("above 1,000 elements only the edges are read and shown") {
  CHECK(to_string(arange(1000)).find("...") == std::string::npos);
  CHECK(to_string(arange(1001)) == "[   0    1    2 ...  998  999 1000]");
  CHECK(to_string(broadcast_to(tensor(7), {int64_t{1} << 50})) == "[7 7 7 ... 7 7 7]");
  for (const Placement placement : {Placement::dense, Placement::permuted, Placement::flipped}) {
    CHECK(to_string(placed(reshape(arange(2000), {20, 100}), placement)) ==
          "[[   0    1    2 ...   97   98   99]\n"
          " [ 100  101  102 ...  197  198  199]\n"
          " [ 200  201  202 ...  297  298  299]\n"
          " ...\n"
          " [1700 1701 1702 ... 1797 1798 1799]\n"
          " [1800 1801 1802 ... 1897 1898 1899]\n"
          " [1900 1901 1902 ... 1997 1998 1999]]");
  }
}

TEST_CASE("printing ignores the locale and the flags of the stream") {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    std::string do_grouping() const override { return "\3"; }
  };
  const std::locale previous = std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  std::ostringstream out;
  out << std::hex << std::scientific << tensor({1234.5}) << tensor({1234});
  std::locale::global(previous);
  CHECK(out.str() == "[1234.5][1234]");
}

}  // namespace
}  // namespace subgrad::test
