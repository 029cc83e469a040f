#pragma once

// What each subcommand does once its arguments are parsed.

#include <subgrad/check/replay.hpp>

#include <string>
#include <vector>

namespace subgrad::cli {

/// The exit codes of every subcommand.
enum ExitCode : int { success = 0, check_failed = 1, bad_input = 2 };

struct ReplayArguments {
  std::vector<std::string> paths;
  ReplayOptions options;
  std::string junit_file;
  bool json = false;
};

ExitCode replay_command(const ReplayArguments& arguments);
ExitCode gradcheck_command(const std::vector<std::string>& paths, const CaseLimits& limits,
                           const GradcheckOptions& options, bool verbose);
ExitCode ops_command(bool markdown);
ExitCode schema_command();
ExitCode info_command();

}  // namespace subgrad::cli
