#pragma once

// The subcommands that write case files.

#include <subgrad/check/cases/generate.hpp>
#include <subgrad/check/shrink/command.hpp>
#include <subgrad/check/shrink/shrink.hpp>

#include "commands.hpp"

namespace subgrad::cli {

struct ShrinkArguments {
  std::string input;
  std::string output;
  std::string test;
  detail::UserCommand command;
  detail::ShrinkerOptions options;
  EngineArguments engine;
  JudgeOptions judging;
};

struct GenerateArguments {
  std::string input;
  std::string output;
  detail::GenerateOptions options;
};

ExitCode shrink_command(ShrinkArguments arguments);
ExitCode generate_command(const GenerateArguments& arguments);

}  // namespace subgrad::cli
