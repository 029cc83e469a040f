#pragma once

// What each subcommand does once its arguments are parsed.

#include <subgrad/check/replay.hpp>

#include <string>
#include <vector>

namespace subgrad::cli {

/// The exit codes of every subcommand.
enum ExitCode : int { success = 0, check_failed = 1, bad_input = 2 };

inline constexpr const char* exit_code_help =
    "Exit codes:\n"
    "  0  the job is done, and every check passed\n"
    "  1  a check came out wrong\n"
    "  2  an argument, a file or the output is unusable, or there was nothing to check";

/// An engine has a name or a command, or there is none.
struct EngineArguments {
  std::string name;
  std::string python = "python3";
  std::vector<std::string> command = {};
  double timeout_seconds = ProcessEngineOptions().timeout_seconds;
};

struct ReportArguments {
  std::string junit_file;
  bool json = false;
  std::string known_failures;
  bool updates_known_failures = false;
};

struct ReplayArguments {
  std::vector<std::string> paths;
  ReplayOptions options;
  EngineArguments engine;
  ReportArguments report;
  bool verbose = false;
};

struct ExportArguments {
  std::vector<std::string> paths;
  ReplayOptions options;
  std::string folder;
};

struct GradcheckArguments {
  std::vector<std::string> paths;
  std::vector<std::string> filters;
  CaseLimits limits;
  GradcheckOptions options;
  EngineArguments engine;
  ReportArguments report;
  bool verbose = false;
};

struct SelftestArguments {
  std::string device;
  bool compile_only = false;
  std::vector<std::string> ops;
  std::vector<std::string> dtypes;
  int64_t max_size = int64_t{4} << 20;
};

/// An unknown name is a `ValueError`.
DType dtype_argument(const std::string& name);

ExitCode export_command(const ExportArguments& arguments);
ExitCode replay_command(const ReplayArguments& arguments);
ExitCode gradcheck_command(const GradcheckArguments& arguments);
ExitCode selftest_command(const SelftestArguments& arguments);
ExitCode ops_command(bool markdown);
ExitCode schema_command();
ExitCode info_command();

}  // namespace subgrad::cli
