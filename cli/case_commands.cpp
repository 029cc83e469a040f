#include <subgrad/core/base/system/path.hpp>

#include <filesystem>
#include <iostream>

#include "case_commands.hpp"
#include "engines.hpp"
#include "terminal.hpp"

namespace subgrad::cli {
namespace {

using namespace detail;

std::string output_for(const std::string& input, const std::string& given, const char* extension) {
  return given.empty() ? to_path(input).replace_extension(extension).string() : given;
}

}  // namespace

ExitCode shrink_command(ShrinkArguments arguments) {
  const bool is_engine = !arguments.engine.name.empty() || arguments.test == "engine";
  if (arguments.test.empty() && arguments.command.words.empty() && !is_engine) {
    fail<ValueError>(
        "say how the case fails: give --engine, or --test throws, nan, gradcheck or float64, or a command after --");
  }
  // Beside a test, a command is an engine.
  if (is_engine || !arguments.test.empty()) arguments.engine.command = arguments.command.words;
  if (!arguments.command.match.empty() && !arguments.engine.command.empty())
    fail<ValueError>("--match is not for an engine");
  arguments.engine.timeout_seconds = arguments.command.timeout_seconds;
  if (is_engine && arguments.engine.name.empty() && arguments.engine.command.empty())
    fail<ValueError>("--test engine needs --engine, or a command after --");
  arguments.command.interrupted = arguments.options.interrupted = watch_for_interrupts();
  const std::shared_ptr<Engine> engine = start_engine(arguments.engine);
  arguments.options.simplifies = engine && (arguments.test.empty() || arguments.test == "engine");
  const FailureTest test = arguments.options.simplifies ? engine_test(*engine, arguments.judging)
                           : arguments.test.empty()
                               ? command_test(arguments.command, arguments.options.limits)
                               : built_in_test(arguments.test, arguments.options.limits, engine.get());
  const std::string output = output_for(arguments.input, arguments.output, ".shrunk.json");
  const std::optional<ShrinkReport> report = shrink_file(arguments.input, output, test, arguments.options);
  if (!report) {
    print_error(text("no case of ", arguments.input, " fails the test, so there is nothing to shrink"));
    return check_failed;
  }
  std::cout << "case " << json_string(report->name) << ' ' << report->description << "\nsteps: " << report->before.steps
            << " -> " << report->after.steps << ", input elements: " << report->before.elements << " -> "
            << report->after.elements << ", tries: " << report->tries
            << (report->stopped_early ? "; stopped early, so it may shrink further" : "") << "\nwrote " << output
            << '\n';
  return success;
}

ExitCode generate_command(const GenerateArguments& arguments) {
  const std::string output = output_for(arguments.input, arguments.output, ".cases.json");
  const GenerateReport report = generate_file(arguments.input, output, arguments.options);
  std::cout << "wrote " << report.cases << (report.cases == 1 ? " case to " : " cases to ") << output << '\n';
  if (report.errors > 0) {
    std::cout << "the op refuses " << report.errors << " of them, which expect that error; the first is "
              << report.first_error << '\n';
  }
  return success;
}

}  // namespace subgrad::cli
