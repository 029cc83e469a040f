#pragma once

// Matchers for Catch2 2.x and 3.x:
//   REQUIRE_THAT(y, sg::CloseTo(expected));
//   REQUIRE_THAT(sg::gradcheck(f, x), sg::Passes());

#include <subgrad/check/compare.hpp>
#include <subgrad/check/gradcheck.hpp>
#include <subgrad/check/replay.hpp>
#include <subgrad/core/print.hpp>

// Where both majors are installed, the one that the file has already included is used.
#if defined(TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED) || !__has_include(<catch2/matchers/catch_matchers.hpp>)
#include <catch2/catch.hpp>
#define SUBGRAD_CATCH_MATCHER Catch::MatcherBase
#else
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers.hpp>
#define SUBGRAD_CATCH_MATCHER Catch::Matchers::MatcherBase
#endif

#include <string>
#include <utility>

namespace subgrad {

/// Matches a tensor of the same shape and dtype whose values are within the tolerance, as `compare` has it.
class CloseTo : public SUBGRAD_CATCH_MATCHER<Tensor> {
 public:
  explicit CloseTo(Tensor expected, const Tolerance& tolerance = {})
      : expected_(std::move(expected)), tolerance_(tolerance) {}

  bool match(const Tensor& actual) const override {
    difference_ = compare(actual, expected_, tolerance_).message;
    return difference_.empty();
  }
  std::string describe() const override {
    return "is close to " + Catch::Detail::stringify(expected_) + (difference_.empty() ? "" : "\n" + difference_);
  }

 private:
  Tensor expected_;
  Tolerance tolerance_;
  mutable std::string difference_;
};

/// Matches the report of a `gradcheck` or `gradgradcheck` that passed. An undecided one does not match.
/// It takes the report of a `replay` or a `fuzz` too.
class Passes : public SUBGRAD_CATCH_MATCHER<GradcheckReport> {
 public:
  /// `Passes(GradVerdict::subgradient)` takes that verdict and stronger ones only.
  explicit Passes(GradVerdict weakest = GradVerdict::right_to_precision)
      : weakest_(GradcheckReport{weakest}.passed() ? weakest : GradVerdict::right_to_precision) {}

  bool match(const GradcheckReport& report) const override { return report.passed() && report.verdict <= weakest_; }
  bool match(const ReplayReport& report) const { return report.passed(); }
  std::string describe() const override {
    const bool any = weakest_ == GradVerdict::right_to_precision;
    return any ? "\nshould pass" : std::string("\nshould pass as ") + name_of(weakest_) + " or better";
  }

 private:
  /// Always a verdict that passes. Among those, a larger value is a weaker claim.
  GradVerdict weakest_;
};

}  // namespace subgrad

#undef SUBGRAD_CATCH_MATCHER
