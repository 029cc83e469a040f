// The subcommands of the `subgrad` program, and their arguments.

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/system/process.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/base/version.hpp>
#include <subgrad/core/base/words.hpp>

#include <filesystem>

#include "case_commands.hpp"
#include "commands.hpp"
#include "engines.hpp"
#include "flags.hpp"
#include "model_commands.hpp"
#include "terminal.hpp"

namespace subgrad::cli {
namespace {

void add_replay(CLI::App& app, Action& action, const Words& engine) {
  const auto given = std::make_shared<ReplayArguments>();
  given->engine.command = engine;
  CLI::App& command = *app.add_subcommand("replay", "Run JSON cases, and check their values and gradients");
  command.add_option("PATH", given->paths, "A case file, or a folder to search for *.json and ONNX tests")
      ->required()
      ->type_name("");
  add_filter(command, given->options.filters, "Only the cases with this in their name or path; * is any text");
  CLI::Option* list = command.add_flag("--list", given->options.list_only, "Print the cases, and run none");
  command.add_flag("-v,--verbose", given->verbose, "Print the cases that pass too");
  add_report(command, given->report);
  list->excludes("--junit")->excludes("--known-failures");
  add_engine_name(command, given->engine);
  add_timeout(command, given->engine);
  add_judging(command, given->options.judging);
  add_limits(command, given->options.limits);
  add_footer(command,
             "subgrad replay tests/cases --filter cumsum --junit report.xml\n  subgrad replay tests/cases --engine "
             "pytorch --any-subgradient\n  subgrad replay tests/cases -- ./my_engine");
  run_on_device(command, action, [=] { return replay_command(*given); });
}

void add_shrink(CLI::App& app, Action& action) {
  const auto given = std::make_shared<ShrinkArguments>();
  CLI::App& command =
      *app.add_subcommand("shrink", "Cut a case to the fewest steps and smallest tensors that still fail");
  command.add_option("CASE", given->input, "A case file; its first case that fails is shrunk")
      ->required()
      ->type_name("");
  CLI::Option* words =
      command.add_option("COMMAND", given->command.words, "After --: a program that fails on the case file {}")
          ->type_name("");
  command.add_option("--test", given->test, "throws, nan, gradcheck, float64 or engine; a command is then an engine")
      ->type_name("NAME");
  add_engine_name(command, given->engine);
  add_judging(command, given->judging);
  add_output(command, "-o,--output", "FILE", given->output, "The file to write; NAME.shrunk.json by default");
  add_filter(command, given->options.filters, "Only the cases with this in their name; * is any text");
  command.add_option("--match", given->command.match, "The command fails only if it also prints this")->needs(words);
  add_positive(command, "--timeout", "SECONDS", given->command.timeout_seconds,
               "For one run of the command, or one answer of the engine");
  add_positive(command, "--time-limit", "SECONDS", given->options.seconds, "Then the smallest case so far is written");
  add_limits(command, given->options.limits);
  add_footer(command,
             "subgrad shrink step.json --test nan\n  subgrad shrink step.json --engine jax\n  subgrad shrink step.json "
             "--match differ -- ./my_runner {}");
  run_on_device(command, action, [=] { return shrink_command(*given); });
}

void add_generate(CLI::App& app, Action& action) {
  const auto given = std::make_shared<GenerateArguments>();
  CLI::App& command =
      *app.add_subcommand("generate", "Write a case for each combination of ops, shapes, dtypes and attributes");
  command
      .add_option("GRID", given->input, R"(A file such as {"version": 1, "grids": [{"op": "exp", "shapes": [[3]]}]})")
      ->required()
      ->type_name("");
  add_output(command, "-o,--output", "FILE", given->output, "The file to write; NAME.cases.json by default");
  add_limit(command, "--max-cases", "COUNT", given->options.max_cases, "The most combinations");
  add_limits(command, given->options.limits);
  add_footer(command, "subgrad generate cumsum_grid.json -o cumsum.json");
  command.callback([=, &action] { action = [=] { return generate_command(*given); }; });
}

void add_schema(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("schema", "Print the JSON Schema of case files, for editors");
  add_footer(command, "subgrad schema > case.schema.json");
  command.callback([&action] { action = schema_command; });
}

void add_fuzz(CLI::App& app, Action& action, const Words& engine) {
  const auto given = std::make_shared<FuzzArguments>();
  given->engine.command = engine;
  FuzzOptions& options = given->options;
  options.seconds = 60;
  CLI::App& command = *app.add_subcommand("fuzz", "Look for an engine's faults with random calls, and shrink them");
  add_output(command, "-o,--output", "FOLDER", options.folder, "For a case and a report of each failure")->required();
  add_engine_name(command, given->engine);
  add_timeout(command, given->engine);
  command.add_option("--op", options.ops, "Only this op; it may be repeated")->type_name("NAME");
  command.add_option("--dtype", given->dtypes, "Only this dtype; it may be repeated")->type_name("NAME");
  add_positive(command, "--time-limit", "SECONDS", options.seconds, "When to stop; with --cases there is no default");
  add_limit(command, "--cases", "COUNT", options.cases, "Stop after this many");
  CLI::Option* cases = command.get_option("--cases")->default_str("");
  const CLI::Option* time_limit = command.get_option("--time-limit");
  command.add_option("--seed", options.seed, "The same seed draws the same cases")->capture_default_str();
  command.add_flag("--strict", options.strict, "Fail on another convention or tie rule than subgrad's");
  command.add_flag("--any-subgradient")->description("As for replay; it is the default here")->excludes("--strict");
  command.add_flag("-v,--verbose", given->verbose, "Print each op, and an example of each convention");
  add_report(command, given->report);
  add_footer(command,
             "subgrad fuzz --engine onnxruntime --time-limit 600 -o findings\n"
             "  subgrad fuzz --op cumsum -o findings -- ./my_engine");
  run_on_device(command, action, [=] {
    if (cases->empty()) given->options.cases = std::numeric_limits<int64_t>::max();
    if (!cases->empty() && time_limit->empty()) given->options.seconds = std::numeric_limits<double>::infinity();
    return fuzz_command(*given);
  });
}

void add_conventions(CLI::App& app, Action& action, const Words& engine) {
  const auto names = std::make_shared<Words>();
  const auto given = std::make_shared<EngineArguments>();
  given->command = engine;
  CLI::App& command = *app.add_subcommand("conventions", "Print a table of how engines treat ties, NaN and empty axes");
  command.add_option("--engine", *names, engine_help)->type_name("NAME");
  add_python(command, *given);
  add_timeout(command, *given);
  add_footer(command, "subgrad conventions --engine pytorch --engine jax");
  command.callback([=, &action] { action = [=] { return conventions_command(*names, *given); }; });
}

void add_export(CLI::App& app, Action& action) {
  const auto given = std::make_shared<ExportArguments>();
  CLI::App& command = *app.add_subcommand("export", "Write cases as ONNX test folders");
  command.add_option("PATH", given->paths, "A case file, or a folder to search for *.json")->required()->type_name("");
  add_output(command, "-o,--output", "FOLDER", given->folder, "A new or empty folder")->required();
  add_filter(command, given->options.filters, "Only the cases with this in their name or path; * is any text");
  add_limits(command, given->options.limits);
  add_footer(command, "subgrad export tests/cases -o onnx_tests");
  command.callback([=, &action] { action = [=] { return export_command(*given); }; });
}

void add_check_function(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("check-function", "Check a gradient for the program that started this one");
  add_footer(command, "subgrad check-function  # as the Python package does; see docs/engine-protocol.md");
  command.callback([&action] { action = check_function_command; });
}

void add_gradcheck(CLI::App& app, Action& action, const Words& engine) {
  const auto given = std::make_shared<GradcheckArguments>();
  given->engine.command = engine;
  CLI::App& command = *app.add_subcommand("gradcheck", "Check the gradients of JSON cases against differences");
  command.add_option("PATH", given->paths, "A case file, or a folder to search for *.json")->required()->type_name("");
  add_filter(command, given->filters, "Only the cases with this in their name or path; * is any text");
  command.add_option("--seed", given->options.seed, "Seeds the directions and upstream gradients")
      ->capture_default_str();
  add_positive(command, "--effort", "FACTOR", given->options.effort, "Scales the work allowed at kinks");
  command.add_flag("-v,--verbose", given->verbose, "Print the verdict of each case that passes too");
  add_report(command, given->report);
  add_engine_name(command, given->engine);
  add_timeout(command, given->engine);
  add_limits(command, given->limits);
  add_footer(command, "subgrad gradcheck my_case.json\n  subgrad gradcheck my_case.json --engine jax");
  run_on_device(command, action, [=] { return gradcheck_command(*given); });
}

void add_selftest(CLI::App& app, Action& action) {
  const auto given = std::make_shared<SelftestArguments>();
  CLI::App& command = *app.add_subcommand("selftest", "Run every op and its gradients on a device, against the CPU");
  command.add_option("--device", given->device, "The device to test: cuda, cuda:1, opencl")
      ->type_name("NAME")
      ->required();
  command.add_flag("--compile-only", given->compile_only, "Compile the kernels and run none, which needs no card");
  command.add_option("--op", given->ops, "Only this op; it may be repeated")->type_name("NAME");
  command.add_option("--dtype", given->dtypes, "Only this dtype; it may be repeated")->type_name("NAME");
  add_limit(command, "--max-size", "COUNT", given->max_size, "The longest axis to try");
  add_footer(command, "subgrad selftest --device cuda\n  subgrad selftest --device opencl --op sum --dtype float32");
  command.callback([=, &action] { action = [=] { return selftest_command(*given); }; });
}

void add_ops(CLI::App& app, Action& action) {
  const auto markdown = std::make_shared<bool>();
  CLI::App& command = *app.add_subcommand("ops", "List the ops that a case may use, with their attributes");
  command.add_flag("--markdown", *markdown, "Print them as a page of the manual");
  add_footer(command, "subgrad ops | grep cum");
  command.callback([=, &action] { action = [=] { return ops_command(*markdown); }; });
}

void add_model(CLI::App& command, std::string& path, GraphLimits& limits) {
  command.add_option("MODEL", path, "A saved graph, or an .onnx model")->required()->type_name("");
  add_limit(command, "--max-file-bytes", "SIZE", limits.file_bytes, "The largest JSON file, such as 1GiB");
  add_limit(command, "--max-tensor-bytes", "SIZE", limits.tensor_bytes, "The most memory for constants and parameters");
  add_limit(command, "--max-fill-bytes", "SIZE", limits.fill_bytes, "The most for those given as one number");
  add_limit(command, "--max-steps", "COUNT", limits.steps, "The most steps");
}

void add_run(CLI::App& app, Action& action) {
  const auto arguments = std::make_shared<RunArguments>();
  CLI::App& command = *app.add_subcommand("run", "Run a model on .npy files, and write its outputs as .npy files");
  command.add_option("--input", arguments->inputs, "What to feed one input")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  add_output(command, "-o,--output", "DIR", arguments->output_folder, "The folder for the outputs")->required();
  command.add_option("--fetch", arguments->fetches, "A value to write, in place of the outputs")
      ->type_name("NAME")
      ->allow_extra_args(false);
  add_model(command, arguments->model, arguments->limits);
  add_limit(command, "--max-elements", "COUNT", arguments->run_limits.elements,
            "The most elements in a computed tensor");
  add_limit(command, "--max-run-bytes", "SIZE", arguments->run_limits.run_bytes,
            "The most memory for computed tensors");
  add_limit(command, "--max-work", "COUNT", arguments->run_limits.work, "The most work, in elements read");
  add_footer(command, "subgrad run model.json --input x=x.npy --output results");
  run_on_device(command, action, [=] { return run_command(*arguments); });
}

void add_show(CLI::App& app, Action& action) {
  const auto arguments = std::make_shared<ShowArguments>();
  CLI::App& command = *app.add_subcommand("show", "List the steps of a model, or draw them");
  command.add_flag("--dot", arguments->dot, "Print a drawing in Graphviz's DOT language");
  add_model(command, arguments->model, arguments->limits);
  add_footer(command, "subgrad show model.json --dot | dot -Tsvg > model.svg");
  command.callback([=, &action] { action = [=] { return show_command(*arguments); }; });
}

void add_info(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("info", "Print the version, the instruction set in use, the threads and the devices");
  add_footer(command, "SUBGRAD_ISA=avx2 SUBGRAD_NUM_THREADS=4 subgrad info");
  command.callback([&action] { action = info_command; });
}

/// The cause, and where the help is. A word that was not understood comes first, as it may explain one that is missing.
std::string usage_error(CLI::App& app, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const std::string help = "; see 'subgrad " + (chosen.empty() ? "" : chosen.front()->get_name() + ' ') + "--help'";
  std::vector<std::string> unused = app.remaining(/*recurse=*/true);
  std::erase(unused, "--");
  if (unused.empty()) return error.what() + help;

  const std::string word = unused.front().substr(0, unused.front().find('='));
  const bool is_flag = word.starts_with('-');
  if (!is_flag && !chosen.empty()) return "unexpected argument '" + word + "'" + help;
  std::vector<std::string> known;
  if (is_flag) {
    for (const CLI::Option* option : (chosen.empty() ? app : *chosen.front()).get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
  } else {
    for (const CLI::App* command : app.get_subcommands(nullptr)) known.push_back(command->get_name());
  }
  const std::vector<std::string_view> candidates(known.begin(), known.end());
  return std::string(is_flag ? "unknown flag '" : "unknown subcommand '") + word + "' (the nearest is " +
         std::string(detail::nearest_word(word, candidates)) + ")" + help;
}

/// Takes the command of an engine off the end of `words`. If paths of cases follow `--`, they stay.
Words take_engine_command(Words& words) {
  const auto dashes = std::ranges::find(words, "--");
  const Words takers{"replay", "gradcheck", "fuzz", "conventions"};
  if (words.end() - dashes < 2 || std::ranges::count(takers, words.front()) == 0) return {};
  std::error_code absent;
  const bool is_path = detail::lower_case(dashes[1]).ends_with(".json") ||
                       std::filesystem::is_directory(detail::to_path(dashes[1]), absent);
  if (is_path || (dashes == words.begin() + 1 && words.front() != "conventions")) return {};
  Words command(dashes + 1, words.end());
  words.erase(dashes, words.end());
  return command;
}

ExitCode run(int argc, char** argv) {
  Words words(argv + 1, argv + argc);
  const Words engine = take_engine_command(words);
  CLI::App app("The command line of subgrad, a C++ tensor library with autograd.", "subgrad");
  app.allow_windows_style_options(false);  // there too, /cases is a path
  app.set_version_flag("--version", std::string("subgrad ") + version());
  add_footer(app, "subgrad replay tests/cases\n  subgrad replay --help");
  app.require_subcommand(0, 1);
  Action action;
  add_replay(app, action, engine);
  add_gradcheck(app, action, engine);
  add_fuzz(app, action, engine);
  add_selftest(app, action);
  add_shrink(app, action);
  add_generate(app, action);
  add_export(app, action);
  add_conventions(app, action, engine);
  add_check_function(app, action);
  add_ops(app, action);
  add_schema(app, action);
  add_run(app, action);
  add_show(app, action);
  add_info(app, action);
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  try {
    std::reverse(words.begin(), words.end());  // CLI11 takes them from the back
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) throw ValueError(usage_error(app, error));
    app.exit(error);  // prints the help or the version
    return success;
  }
  if (!action) {
    std::cerr << app.help();
    return bad_input;
  }
  // A bad SUBGRAD_ISA or SUBGRAD_NUM_THREADS throws here, once, and not in every case.
  active_isa();
  num_threads();
  return action();
}

}  // namespace
}  // namespace subgrad::cli

int main(int argc, char** argv) {
  try {
    subgrad::detail::prepare_standard_streams();
    const subgrad::cli::ExitCode code = subgrad::cli::run(argc, argv);
    subgrad::cli::flush_output();
    return code;
  } catch (const std::exception& error) {
    subgrad::cli::print_error(error.what());
    return subgrad::cli::bad_input;
  }
}
