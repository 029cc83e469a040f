#include <csignal>
#include <filesystem>
#include <iostream>

#include "case_commands.hpp"
#include "terminal.hpp"

namespace subgrad::cli {
namespace {

using namespace detail;

std::atomic<bool> interrupted = false;

/// A second signal ends the program at once.
void interrupt(int signal) {
  interrupted = true;
  std::signal(signal, SIG_DFL);
}

std::string output_for(const std::string& input, const std::string& given, const char* extension) {
  return given.empty() ? std::filesystem::path(input).replace_extension(extension).string() : given;
}

}  // namespace

ExitCode shrink_command(ShrinkArguments arguments) {
  if (arguments.test.empty() && arguments.command.words.empty()) {
    fail<ValueError>("say how the case fails: give --test throws, nan, gradcheck or float64, or a command after --");
  }
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, interrupt);
  arguments.command.interrupted = arguments.options.interrupted = &interrupted;
  const FailureTest test = arguments.test.empty() ? command_test(arguments.command, arguments.options.limits)
                                                  : built_in_test(arguments.test, arguments.options.limits);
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
