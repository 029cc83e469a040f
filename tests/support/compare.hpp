#pragma once

// Checks of whole tensors, for use as `REQUIRE(same(actual, expected))`.

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "support/values.hpp"

namespace subgrad::test {

/// True if a check passed. Catch prints the fault of one that did not.
struct Verdict {
  std::string fault;

  explicit operator bool() const { return fault.empty(); }
};
std::ostream& operator<<(std::ostream& out, const Verdict& verdict);

/// The right result, and how far from it each element may be.
struct Expected {
  /// Exactly this: the signs of zeros count, and any NaN stands for any other.
  Expected(Tensor tensor) : rounded(std::move(tensor)) {}
  /// Within `slack` of the unrounded `values`, element by element.
  Expected(Reals values, std::vector<double> slack, const Shape& shape, DType dtype);

  Tensor rounded;
  Reals values;
  std::vector<double> slack;
};

/// Within `ulps` steps of `dtype` from each of `values`.
Expected within_ulps(Reals values, double ulps, const Shape& shape, DType dtype);
/// Within `tolerance` * (1 + |x|) of each element of `x`.
Expected about(const Tensor& x, double tolerance);

/// Whether the dtype, the shape and the elements are as expected.
Verdict same(const Tensor& actual, const Expected& expected);
/// Whether `compute` gives the expected result on each ISA.
Verdict computes(detail::FunctionRef<Tensor()> compute, const Expected& expected);
/// Whether `compute` gives the same bits at 1, 2 and 3 threads, on each ISA.
Verdict ignores_thread_count(detail::FunctionRef<Tensor()> compute);

/// Runs `body` under each ISA that this processor has.
void on_each_isa(detail::FunctionRef<void()> body);
/// Runs `body` at 1, 2 and 3 threads.
void at_each_thread_count(detail::FunctionRef<void()> body);

using Phrases = std::initializer_list<std::string_view>;

/// Whether `message` holds all the `phrases`.
Verdict mentions(const std::string& message, Phrases phrases);

/// Whether `body` throws an `E` whose message holds all the `phrases`.
template <class E>
Verdict throws(detail::FunctionRef<void()> body, Phrases phrases) {
  try {
    body();
  } catch (const E& error) {
    return mentions(error.what(), phrases);
  }
  return {"nothing was thrown"};
}

}  // namespace subgrad::test
