#include <subgrad/check/engines/ask.hpp>
#include <subgrad/check/engines/engine_function.hpp>
#include <subgrad/check/judge/probes.hpp>
#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/base/system/process.hpp>
#include <subgrad/core/base/words.hpp>

#include <csignal>
#include <iostream>

#include "engines.hpp"
#include "onnx_support.hpp"
#include "reports.hpp"
#include "terminal.hpp"

namespace subgrad::cli {
namespace {

using namespace detail;

std::atomic<bool> interrupted = false;

void interrupt(int signal) {
  interrupted = true;
  std::signal(signal, SIG_DFL);
}

std::string progress_of(const FuzzCounts& counts) {
  return text(counts.cases, " cases in ", digits_of(counts.seconds, std::chars_format::fixed, 0), " s: ", counts.steps,
              " steps, ", counts.gradients, " with gradients, ", counts.failures,
              counts.failures == 1 ? " kind of failure" : " kinds of failure");
}

/// One line on the standard error, which a terminal shows in place and a log gets now and then.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  void show(const FuzzCounts& counts) {
    if (counts.seconds < shown_at_ + (is_terminal_ ? 0.2 : 10)) return;
    shown_at_ = counts.seconds;
    clear();
    const std::string line = progress_of(counts);
    std::cerr << line << (is_terminal_ ? "" : "\n") << std::flush;
    width_ = is_terminal_ ? line.size() : 0;
  }
  void clear() {
    if (width_ > 0) std::cerr << '\r' << std::string(std::exchange(width_, 0), ' ') << '\r' << std::flush;
  }

 private:
  bool is_terminal_ = is_terminal(stderr);
  double shown_at_ = 0;
  size_t width_ = 0;
};

/// The results that were not printed as they were found. Unless `verbose`, there is a line for each convention.
void print_others(const FuzzReport& report, bool verbose) {
  std::map<std::string, std::string> ops_by_topic;
  for (const CaseResult& result : report.cases) {
    if (result.failed()) continue;
    const size_t colon = result.name.find(": ");
    if (verbose || result.mark == CaseMark::known_failure || result.mark == CaseMark::now_passes) {
      print_case(result, true);
    } else if (result.mark == CaseMark::convention) {
      append_item(ops_by_topic[result.name.substr(colon + 2)], result.name.substr(0, colon));
    } else if (result.passed()) {
      for (const std::string& rule : result.notes) std::cout << rule << '\n';
    }
  }
  for (const auto& [topic, ops] : ops_by_topic) std::cout << "DIFFERS by convention (" << topic << "): " << ops << '\n';
}

}  // namespace

const std::atomic<bool>* watch_for_interrupts() {
  on_interrupt(interrupt);
  return &interrupted;
}

std::shared_ptr<Engine> start_engine(const EngineArguments& arguments) {
  if (arguments.name.empty() && arguments.command.empty()) return nullptr;
  if (!arguments.name.empty() && !arguments.command.empty())
    fail<ValueError>("give either --engine or a command after --");
  if (arguments.name == "subgrad") return std::make_shared<SubgradEngine>(current_device);
  if (arguments.name == "compiled") return std::make_shared<CompiledEngine>(current_device);
  if (!current_device.is_cpu())
    fail<ValueError>("--device is for subgrad's own kernels; another engine chooses its own");
  if (arguments.name == "onnx") return require_onnx_translator();
  const std::vector<std::string> in_python{arguments.python, "-m", "subgrad", arguments.name};
  // An engine is in a process group of its own, which Ctrl-C does not reach.
  const ProcessEngineOptions options{arguments.timeout_seconds, onnx_translator_if_any(), watch_for_interrupts()};
  try {
    return std::make_shared<ProcessEngine>(arguments.name.empty() ? arguments.command : in_python, options);
  } catch (const IoError& error) {
    if (std::string_view(error.what()).find("No module named subgrad") == std::string_view::npos) throw;
    fail<IoError>(arguments.python, " lacks the package subgrad; run '", arguments.python,
                  " -m pip install ./python' in subgrad's source, or name another Python with --python");
  }
}

ExitCode fuzz_command(FuzzArguments arguments) {
  FuzzOptions& options = arguments.options;
  for (const std::string& name : arguments.dtypes) options.dtypes.push_back(dtype_argument(name));
  Reports reports(arguments.report, arguments.engine, "subgrad fuzz");
  reports.keep_known_failures();
  options.known_failures = reports.known_failures();
  options.interrupted = watch_for_interrupts();
  if (arguments.engine.command.empty() && arguments.engine.name.empty()) arguments.engine.name = "subgrad";
  const std::shared_ptr<Engine> engine = start_engine(arguments.engine);

  ProgressLine progress;
  options.on_progress = [&](const FuzzCounts& counts) { progress.show(counts); };
  options.on_failure = [&](const CaseResult& result) {
    progress.clear();
    if (!arguments.report.json) print_case(result);
  };
  FuzzReport report = fuzz(*engine, options);
  progress.clear();
  if (!arguments.report.json) print_others(report, arguments.verbose);
  if (report.counts.steps == 0) {
    const std::string reason = report.cases.empty() ? "" : ": " + report.cases.front().skip_reason;
    print_error(report.errors.emplace_back("the engine ran no call" + reason));
  }
  return reports.finish(
      report, text(label_of(engine->info()), ", seed ", options.seed, interrupted ? ", interrupted" : "", ", ",
                   progress_of(report.counts), '\n', report.summary()));
}

ExitCode conventions_command(const std::vector<std::string>& names, const EngineArguments& others) {
  std::vector<std::shared_ptr<Engine>> engines{std::make_shared<SubgradEngine>()};
  for (const std::string& name : names)
    engines.push_back(start_engine({name, others.python, {}, others.timeout_seconds}));
  engines.push_back(start_engine(others));
  std::vector<Engine*> columns;
  for (const std::shared_ptr<Engine>& engine : engines) {
    if (engine) columns.push_back(engine.get());
  }
  std::cout << conventions_table(columns);
  return success;
}

ExitCode check_function_command() {
  return serve_function_check(Descriptor::standard_input, Descriptor::standard_output).passed() ? success
                                                                                                : check_failed;
}

}  // namespace subgrad::cli
