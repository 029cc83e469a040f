#pragma once

// The engine that a command line names, and the commands that need one.

#include <subgrad/check/fuzz.hpp>

#include "commands.hpp"

namespace subgrad::cli {

struct FuzzArguments {
  EngineArguments engine;
  ReportArguments report;
  FuzzOptions options;
  std::vector<std::string> dtypes;
  bool verbose = false;
};

/// From now on Ctrl-C sets this, and a second one ends the program.
const std::atomic<bool>* watch_for_interrupts();

/// Null if the arguments name none. subgrad itself runs on the thread's `DefaultDevice`.
std::shared_ptr<Engine> start_engine(const EngineArguments& arguments);

ExitCode fuzz_command(FuzzArguments arguments);
/// A column for subgrad, one for each of `names`, and one for the command of `others` if it has one.
ExitCode conventions_command(const std::vector<std::string>& names, const EngineArguments& others);
ExitCode check_function_command();

}  // namespace subgrad::cli
