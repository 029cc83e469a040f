#include <benchmark/benchmark.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "measure.hpp"

namespace bench {
namespace {

std::unique_ptr<Side> make_side(Runner runner, const Workload& workload, const Inputs& inputs) {
  if (runner == Runner::plain) return plain_side(workload);
  if (runner == Runner::subgrad_by_rows || runner == Runner::libtorch_by_rows) {
    Workload by_rows = workload;
    by_rows.channels_last = false;
    return (runner == Runner::subgrad_by_rows ? subgrad_side : libtorch_side)(by_rows, inputs);
  }
  return (runner == Runner::subgrad    ? subgrad_side
          : runner == Runner::libtorch ? libtorch_side
                                       : jax_side)(workload, inputs);
}

/// The results of a model or a layer cancel, so they are held to their largest element; all else element by element.
/// bfloat16 is allowed two of its steps in one op, and some dozens through a deep model.
void check_agreement(const Workload& workload, Runner peer, const std::vector<Array>& ours,
                     const std::vector<Array>& theirs) {
  const bool cancels = workload.op >= Op::conv && workload.op != Op::chain;
  const double tolerance = workload.dtype != "bfloat16" ? (cancels ? 1e-3 : 1e-4)
                           : workload.is_model()        ? 0.25
                           : cancels                    ? 0x1p-4
                                                        : 0x1p-6;
  for (size_t k = 0; k < theirs.size(); ++k) {
    const std::string what =
        workload.name + ": subgrad and " + name_of(peer) + " disagree on " + (k == 0 ? "the result" : "a gradient");
    if (ours[k].shape != theirs[k].shape) throw std::runtime_error(what + " in its shape");
    float largest = 0;
    for (const float value : theirs[k].values) largest = std::max(largest, std::abs(value));
    for (size_t i = 0; i < theirs[k].values.size(); ++i) {
      const float a = ours[k].values[i];
      const float b = theirs[k].values[i];
      if (std::abs(a - b) <= tolerance * (cancels ? largest : std::abs(b))) continue;
      throw std::runtime_error(what + " at " + std::to_string(i) + ": " + std::to_string(a) + " and " +
                               std::to_string(b));
    }
  }
}

/// Keeps the time of the last run, and prints nothing.
struct LastTime final : benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override { microseconds = runs.front().GetAdjustedRealTime(); }

  double microseconds = 0;
};

double time_once(Side& side, Pass pass) {
  side.seconds(pass, 1);  // fills the caches and wakes the threads
  const auto body = [&](benchmark::State& state) {
    while (state.KeepRunningBatch(state.max_iterations))
      state.SetIterationTime(side.seconds(pass, state.max_iterations));
  };
  benchmark::ClearRegisteredBenchmarks();
  benchmark::RegisterBenchmark("pass", body)->UseManualTime()->Unit(benchmark::kMicrosecond);
  LastTime reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter, "pass");
  return reporter.microseconds;
}

/// The heap that keeps its pages, which is fair for time, would be unfair for memory.
double peak_in_fresh_process(Runner runner, const Workload& workload) {
  const std::string command = "GLIBC_TUNABLES= /proc/" + std::to_string(getpid()) + "/exe --peak-of " +
                              std::to_string(static_cast<int>(runner)) + " " + workload.name;
  std::FILE* const output = popen(command.c_str(), "r");
  char line[64] = {};
  const bool answered = output != nullptr && std::fgets(line, sizeof(line), output) != nullptr;
  if (output == nullptr || pclose(output) != 0 || !answered) throw std::runtime_error("this failed: " + command);
  return std::stod(line);
}

double status_megabytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::stod(line.substr(key.size())) / 1024;
  }
  throw std::runtime_error("/proc/self/status has no " + key);
}

}  // namespace

std::optional<double> Row::time(Pass pass, Runner runner) const {
  const auto found = microseconds.find({pass, runner});
  return found != microseconds.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<double> Row::ratio(Pass pass) const {
  const std::optional<double> libtorch = time(pass, Runner::libtorch);
  if (!libtorch) return std::nullopt;
  return std::min({*libtorch, time(pass, Runner::jax).value_or(*libtorch),
                   time(pass, Runner::libtorch_by_rows).value_or(*libtorch)}) /
         *time(pass, Runner::subgrad);
}

Row measure(const Suite& suite, const Workload& workload, int rounds) {
  const Inputs inputs = random_inputs(workload);
  std::map<Runner, std::unique_ptr<Side>> sides;
  for (const Runner runner : suite.runners) {
    const bool applies =
        runner == Runner::plain ? workload.has_limit() : runner < Runner::plain || workload.has_images();
    if (applies) sides[runner] = make_side(runner, workload, inputs);
  }
  if (sides.contains(Runner::libtorch)) {
    const std::vector<Array> ours = sides[Runner::subgrad]->results();
    for (const auto& [runner, side] : sides) {
      if (runner != Runner::subgrad) check_agreement(workload, runner, ours, side->results());
    }
  }

  std::map<std::pair<Pass, Runner>, std::vector<double>> times;
  for (int round = 0; round < rounds; ++round) {
    for (const auto& [runner, side] : sides) {
      // OpenMP's idle threads spin for up to 0.2 s, on the cores that JAX is about to use.
      if (runner == Runner::jax) std::this_thread::sleep_for(std::chrono::milliseconds(220));
      if (workload.has_forward()) times[{Pass::forward, runner}].push_back(time_once(*side, Pass::forward));
      if (workload.has_backward()) times[{Pass::both, runner}].push_back(time_once(*side, Pass::both));
    }
  }

  Row row{workload.name};
  for (auto& [key, values] : times) {
    std::ranges::sort(values);
    row.microseconds[key] = values[values.size() / 2];
  }
  for (const Runner runner : suite.runners) {
    if (suite.measures_memory && runner <= Runner::libtorch && workload.has_backward())
      row.peak_megabytes[runner] = peak_in_fresh_process(runner, workload);
  }
  return row;
}

double own_peak_megabytes(Runner runner, const Workload& workload) {
  const Inputs inputs = random_inputs(workload);
  const std::unique_ptr<Side> side = make_side(runner, workload, inputs);
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";  // restarts the high-water mark
  // Pages of a library's code are not the workload's memory.
  const double before = status_megabytes("RssAnon:");
  side->seconds(Pass::both, workload.is_published() ? 2 : 5);
  return status_megabytes("VmHWM:") - status_megabytes("RssFile:") - before;
}

}  // namespace bench
