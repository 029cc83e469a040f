#pragma once

// The subcommands that take a saved model.

#include <subgrad/graph/graph_file.hpp>

#include <string>
#include <vector>

#include "commands.hpp"

namespace subgrad::cli {

struct RunArguments {
  std::string model;
  /// Each is `NAME=FILE.npy`.
  std::vector<std::string> inputs;
  std::vector<std::string> fetches;
  std::string output_folder;
  GraphLimits limits;
  RunLimits run_limits;
};

struct ShowArguments {
  std::string model;
  bool dot = false;
  GraphLimits limits;
};

ExitCode run_command(const RunArguments& arguments);
ExitCode show_command(const ShowArguments& arguments);

}  // namespace subgrad::cli
