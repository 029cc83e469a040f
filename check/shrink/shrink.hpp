#pragma once

#include <subgrad/check/shrink/failure_tests.hpp>

#include <atomic>

namespace subgrad::detail {

struct ShrinkerOptions {
  CaseLimits limits = {};
  /// Chooses among the cases of the file, as for replay.
  std::vector<std::string> filters = {};
  /// After this long, or once `interrupted` is set, the smallest case so far is the result.
  double seconds = 600;
  const std::atomic<bool>* interrupted = nullptr;
  /// Whether values, dtypes, ranks and attributes are made simpler too.
  bool simplifies = false;
};

struct CaseSize {
  size_t steps = 0;
  /// Of all the inputs.
  int64_t elements = 0;
};

struct ShrinkReport {
  std::string name;
  /// How the small case fails; it follows "The case".
  std::string description;
  CaseSize before;
  CaseSize after;
  size_t tries = 0;
  bool stopped_early = false;
};

/// Cuts down `test_case` in place, which then expects what subgrad computes. Nothing if it does not fail `test`.
std::optional<ShrinkReport> shrink_case(HeldCase& test_case, const FailureTest& test, const ShrinkerOptions& options);

/// Cuts down the first case of the file `input` that fails `test`, keeping that failure, and writes it to `output`.
/// Nothing if no case fails. An `output` that would replace `input` or one of its tensor files is a `ValueError`.
/// A result whose tensors are above `case_bytes` is an `Error`, and is not written.
std::optional<ShrinkReport> shrink_file(const std::string& input, const std::string& output, const FailureTest& test,
                                        const ShrinkerOptions& options = {});

}  // namespace subgrad::detail
