#pragma once

// The flags that several subcommands share. CLI11 is slow to compile, so only main.cpp includes this.

#include <CLI/CLI.hpp>

#include <functional>

#include "commands.hpp"

namespace subgrad::cli {

/// What the command line asked for, to be run once all of it is parsed.
using Action = std::function<ExitCode()>;
using Words = std::vector<std::string>;

/// 256Mi for 2^28, which the flag takes back.
inline std::string with_prefix(int64_t number) {
  const char* prefix = "";
  for (const char* larger : {"Ki", "Mi", "Gi", "Ti"}) {
    if (number % 1024 != 0) break;
    number /= 1024;
    prefix = larger;
  }
  return std::to_string(number) + prefix;
}

inline void add_limit(CLI::App& command, const char* flag, const char* unit, int64_t& limit, const char* description) {
  command.add_option(flag, limit, description)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->check(CLI::Range(int64_t{1}, std::numeric_limits<int64_t>::max()).description(""))
      ->type_name(unit)
      ->default_str(with_prefix(limit) + (std::string_view(unit) == "SIZE" ? "B" : ""));
}

inline void add_limits(CLI::App& command, CaseLimits& limits) {
  add_limit(command, "--max-file-bytes", "SIZE", limits.file_bytes, "The largest file, such as 1GiB");
  add_limit(command, "--max-elements", "COUNT", limits.elements, "The most elements in one tensor");
  add_limit(command, "--max-case-bytes", "SIZE", limits.case_bytes, "The most memory for the tensors of one case");
  add_limit(command, "--max-steps", "COUNT", limits.steps, "The most steps in one case");
  add_limit(command, "--max-work", "COUNT", limits.work, "The most work for one case, in elements read");
}

inline void add_footer(CLI::App& command, const std::string& examples) {
  command.footer("Example:\n  " + examples + "\n\n" + exit_code_help);
}

/// An empty path, as from a shell variable that is not set, would otherwise count as none given.
inline CLI::Option* add_output(CLI::App& command, const char* flag, const char* unit, std::string& path,
                               const char* description) {
  const auto check = [](const std::string& word) -> std::string { return word.empty() ? "the path is empty" : ""; };
  return command.add_option(flag, path, description)->check(check)->type_name(unit);
}

inline void add_filter(CLI::App& command, std::vector<std::string>& filters, const char* description) {
  command.add_option("--filter", filters, description)->type_name("TEXT")->allow_extra_args(false);
}

/// What the subcommand does runs under a `DefaultDevice`.
inline void run_on_device(CLI::App& command, Action& action, const Action& body) {
  const auto name = std::make_shared<std::string>("cpu");
  command.add_option("--device", *name, "Where the ops run: cpu, cuda, cuda:1, opencl")
      ->type_name("NAME")
      ->capture_default_str();
  command.callback([=, &action] {
    action = [=] {
      const DefaultDevice device(*name);
      return body();
    };
  });
}

inline void add_positive(CLI::App& command, const char* flag, const char* unit, double& number,
                         const char* description) {
  // CLI::Range lets a NaN through.
  const auto check = [](const std::string& word) {
    const double value = std::strtod(word.c_str(), nullptr);
    return value >= 1e-3 && value <= 1e6 ? "" : "give a number from 0.001 to 1000000, not " + word;
  };
  command.add_option(flag, number, description)->check(check)->type_name(unit)->capture_default_str();
}

inline void add_python(CLI::App& command, EngineArguments& engine) {
  command.add_option("--python", engine.python, "The Python that has the package subgrad and the engine")
      ->type_name("PROGRAM")
      ->capture_default_str();
}

inline constexpr const char* engine_help =
    "pytorch, jax, tensorflow, tflite, paddle, onnxruntime, openvino, subgrad, compiled, onnx, or a Python file of "
    "your own";

inline void add_engine_name(CLI::App& command, EngineArguments& engine) {
  const auto check = [](const std::string& word) -> std::string { return word.empty() ? "the name is empty" : ""; };
  command.add_option("--engine", engine.name, engine_help)->check(check)->type_name("NAME");
  add_python(command, engine);
}

inline void add_timeout(CLI::App& command, EngineArguments& engine) {
  add_positive(command, "--timeout", "SECONDS", engine.timeout_seconds, "For one answer of the engine");
}

inline void add_report(CLI::App& command, ReportArguments& report) {
  add_output(command, "--junit", "FILE", report.junit_file, "Also write the report as JUnit XML");
  command.add_flag("--json", report.json, "Print the report as JSON");
  CLI::Option* list = add_output(command, "--known-failures", "FILE", report.known_failures,
                                 "A list of the cases that may fail, a name on each line");
  command.add_flag("--update-known-failures", report.updates_known_failures, "Make that list fit this run")
      ->needs(list);
}

inline void add_judging(CLI::App& command, JudgeOptions& judging) {
  command.add_flag("--any-subgradient", judging.any_subgradient, "At a kink, accept any tie rule of the engine's");
  command.add_flag("--strict", judging.strict, "Fail where the engine differs by convention");
}

}  // namespace subgrad::cli
