#include <subgrad/check/selftest/selftest.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/version.hpp>
#include <subgrad/graph/execute.hpp>

#include <algorithm>
#include <iomanip>
#include <iostream>

#include "commands.hpp"
#include "terminal.hpp"

namespace subgrad::cli {
namespace {

using namespace detail;

std::vector<const OpRow*> rows_named(const std::vector<std::string>& names) {
  std::vector<const OpRow*> rows;
  rows.reserve(names.size());
  for (const std::string& name : names) rows.push_back(&step_op(name));
  for (const OpFamily& family : op_families()) {
    for (const OpRow& row : family.rows) {
      if (names.empty()) rows.push_back(&row);
    }
  }
  return rows;
}

void print_op(const OpRow& row, const SelftestResult& result, const char* success_word) {
  constexpr size_t most_shown = 3;
  const size_t failed = result.failures.size();
  std::cout << std::left << std::setw(34) << row.name << std::right << std::setw(6) << result.trials << " calls  "
            << (failed > 0                        ? coloured(text(failed, " FAILED"), Colour::red)
                : result.trials == result.skipped ? "none ran"
                                                  : success_word)
            << (result.skipped > 0 ? text(", ", result.skipped, " skipped for lack of float64") : "") << '\n';
  for (size_t i = 0; i < std::min(failed, most_shown); ++i) std::cout << "  " << result.failures[i] << '\n';
  std::cout << std::flush;
}

}  // namespace

ExitCode selftest_command(const SelftestArguments& arguments) {
  const std::vector<const OpRow*> rows = rows_named(arguments.ops);
  SelftestOptions options{arguments.compile_only ? new_compiling_device(arguments.device) : Device(arguments.device),
                          arguments.compile_only};
  options.max_size = arguments.max_size;
  if (!arguments.dtypes.empty()) options.dtypes.clear();
  for (const std::string& name : arguments.dtypes) options.dtypes.push_back(dtype_argument(name));

  std::cout << "subgrad " << version() << " on " << options.device << " (" << options.device.description() << ")\n";
  const char* const success_word = arguments.compile_only ? "compiled" : "passed";
  SelftestResult total;
  int64_t failed = 0;
  for (const OpRow* row : rows) {
    const SelftestResult result = selftest(*row, options);
    print_op(*row, result, success_word);
    total.trials += result.trials;
    total.skipped += result.skipped;
    total.kernels += result.kernels;
    failed += std::ssize(result.failures);
  }
  const ExitCode code = failed > 0 ? check_failed : total.trials == total.skipped ? bad_input : success;
  if (code == bad_input) print_error("no op could run in those dtypes");
  std::cout << coloured(text(rows.size(), rows.size() == 1 ? " op, " : " ops, ", total.kernels,
                             " kernels: ", total.trials - total.skipped - failed, " calls ", success_word, ", ", failed,
                             " failed", total.skipped > 0 ? text(", ", total.skipped, " skipped") : ""),
                        code == success ? Colour::green : Colour::red)
            << '\n';
  return code;
}

}  // namespace subgrad::cli
