#include <subgrad/check/cases/case_paths.hpp>
#include <subgrad/core/base/fail.hpp>

#include <iostream>

#include "commands.hpp"
#include "terminal.hpp"

namespace subgrad::cli {
namespace {

using detail::text;

struct Tally {
  size_t passed = 0;
  size_t failed = 0;
  size_t undecided = 0;
  size_t skipped = 0;
};

void print_case(const char* label, Colour colour, const CaseFile& file, size_t index, const std::string& finding) {
  std::cout << coloured(label, colour) << ' ' << CaseResult{file.path(), file.name(index), {finding}} << '\n'
            << std::flush;
}

void check_case(const CaseFile& file, size_t index, const GradcheckArguments& arguments, Tally& tally) {
  try {
    const std::optional<GradcheckReport> report = file.gradcheck(index, arguments.options);
    if (!report) {
      ++tally.skipped;
    } else if (report->passed()) {
      ++tally.passed;
      if (arguments.verbose) print_case("PASSED", Colour::green, file, index, text(*report));
    } else {
      ++(report->failed() ? tally.failed : tally.undecided);
      print_case(report->failed() ? "FAILED" : "UNDECIDED", Colour::red, file, index, text(*report));
    }
  } catch (const std::exception& error) {
    ++tally.failed;
    print_case("FAILED", Colour::red, file, index, error.what());
  }
}

}  // namespace

ExitCode gradcheck_command(const GradcheckArguments& arguments) {
  Tally tally;
  bool is_usable = true;
  const auto check = [&](const CaseFile& file) {
    for (size_t i = 0; i < file.size(); ++i) {
      if (detail::is_selected(arguments.filters, file.path(), file.name(i))) check_case(file, i, arguments, tally);
    }
  };
  const auto refuse = [&](const std::string& message) {
    is_usable = false;
    print_error(message);
  };
  detail::for_each_case_file(arguments.paths, arguments.limits, check, refuse);
  const size_t not_passed = tally.failed + tally.undecided;
  if (is_usable && tally.passed + not_passed == 0) {
    refuse(arguments.filters.empty() || tally.skipped > 0 ? "no case has a gradient to check"
                                                          : "no case matches the filter");
  }

  const ExitCode code = !is_usable ? bad_input : not_passed > 0 ? check_failed : success;
  const std::string summary = text(tally.passed, " passed, ", tally.failed, " failed, ", tally.undecided,
                                   " undecided, ", tally.skipped, " skipped");
  std::cout << coloured(summary, code == success ? Colour::green : Colour::red) << '\n';
  return code;
}

}  // namespace subgrad::cli
