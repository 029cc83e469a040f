#pragma once

#include <subgrad/check/replay.hpp>

namespace subgrad::detail {

struct GenerateOptions {
  /// `case_bytes` and `work` bound all the cases together.
  CaseLimits limits = {};
  int64_t max_cases = 10'000;
};

struct GenerateReport {
  size_t cases = 0;
  /// How many of them expect an error, and the name and the message of the first.
  size_t errors = 0;
  std::string first_error;
};

/// Writes a case for each combination in the grid file `input`. If that is invalid or past a limit, or if `output`
/// would replace it, this throws and writes nothing.
GenerateReport generate_file(const std::string& input, const std::string& output, const GenerateOptions& options = {});

}  // namespace subgrad::detail
