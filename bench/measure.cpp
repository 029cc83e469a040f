#include <benchmark/benchmark.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <sstream>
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
  if (runner == Runner::subgrad || runner == Runner::fused) {
    Workload own = workload;
    own.compiled = runner == Runner::fused;
    return subgrad_side(own, inputs);
  }
  return runner == Runner::libtorch ? libtorch_side(workload, inputs) : python_side(runner, workload, inputs);
}

bool applies(Runner runner, const Workload& workload) {
  if (runner == Runner::plain) return workload.has_limit();
  if (runner == Runner::fused) return !workload.is_llama();
  if (runner == Runner::onnxruntime) return workload.op == Op::onnx;
  if (runner >= Runner::pytorch)
    return !workload.is_special() && !workload.is_llama() && workload.op != Op::mobilenet_v2;
  return runner < Runner::plain || workload.has_images();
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
  for (size_t k = 0; k < std::min(ours.size(), theirs.size()); ++k) {
    const std::string what = std::string("subgrad and ") + name_of(peer) + " disagree on " +
                             (k == 0 ? "the result" : "gradient " + std::to_string(k));
    if (ours[k].shape != theirs[k].shape) throw std::runtime_error(what + " in its shape");
    float largest = 0;
    for (const float value : theirs[k].values) largest = std::max(largest, std::abs(value));
    for (size_t i = 0; i < theirs[k].values.size(); ++i) {
      const float a = ours[k].values[i];
      const float b = theirs[k].values[i];
      if (std::abs(a - b) <= tolerance * (cancels ? largest : std::abs(b))) continue;
      std::ostringstream message;
      message << what << " at " << i << ": " << a << " and " << b;
      throw std::runtime_error(message.str());
    }
  }
}

/// Keeps the time of the last run, and prints nothing.
struct LastTime final : benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override { microseconds = runs.front().GetAdjustedRealTime(); }

  double microseconds = 0;
};

double time_once(Side& side, Pass pass, const Workload& workload) {
  side.seconds(pass, 1);  // fills the caches and wakes the threads
  const auto body = [&](benchmark::State& state) {
    while (state.KeepRunningBatch(state.max_iterations))
      state.SetIterationTime(side.seconds(pass, state.max_iterations));
  };
  benchmark::ClearRegisteredBenchmarks();
  auto* const timed = benchmark::RegisterBenchmark("pass", body)->UseManualTime()->Unit(benchmark::kMicrosecond);
  // A turn of several steps lets the host run ahead of the device, as it does in training.
  if (on_device() && workload.is_model()) timed->MinTime(workload.is_published() ? 0.08 : 0.02);
  LastTime reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter, "pass");
  return reporter.microseconds;
}

using Sides = std::map<Runner, std::unique_ptr<Side>>;

void check_peers(const Sides& sides, const Workload& workload) {
  std::map<Runner, std::vector<Array>> theirs;
  for (const auto& [runner, side] : sides) {
    if (runner == Runner::subgrad) continue;
    theirs[runner] = side->results();
    // The peer takes the memory of a whole step first, since subgrad's cache may fill the rest of the device.
    if (on_device()) side->seconds(passes_of(workload).back(), 1);
  }
  const std::vector<Array> ours = sides.at(Runner::subgrad)->results();
  for (const auto& [runner, arrays] : theirs) check_agreement(workload, runner, ours, arrays);
}

auto time_by_turns(const Sides& sides, const Workload& workload, int rounds) {
  std::map<std::pair<Pass, Runner>, std::vector<double>> times;
  for (int round = 0; round < rounds; ++round) {
    for (const auto& [runner, side] : sides) {
      // OpenMP's idle threads spin for up to 0.2 s, on the cores that another process is about to use.
      const bool follows_python = runner == Runner::subgrad && !on_device() && sides.contains(Runner::compiled);
      if (runner == Runner::jax || (runner >= Runner::pytorch && !on_device()) || follows_python)
        std::this_thread::sleep_for(std::chrono::milliseconds(220));
      for (const Pass pass : passes_of(workload)) {
        std::vector<double>& turns = times[{pass, runner}];
        // A device's long passes vary little, so one turn will do.
        if (!on_device() || turns.empty() || turns[0] < 2e5) turns.push_back(time_once(*side, pass, workload));
      }
    }
  }
  std::map<std::pair<Pass, Runner>, double> medians;
  for (auto& [key, turns] : times) {
    std::ranges::sort(turns);
    medians[key] = turns[turns.size() / 2];
  }
  return medians;
}

/// The heap that keeps its pages, which is fair for time, would be unfair for memory.
double peak_in_fresh_process(Runner runner, const Workload& workload) {
  const std::string command = "GLIBC_TUNABLES= /proc/" + std::to_string(getpid()) + "/exe --threads " +
                              std::to_string(threads) + " --peak-of " + std::to_string(static_cast<int>(runner)) + " " +
                              workload.name;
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
  std::optional<double> best;
  for (const Runner peer : {Runner::libtorch, Runner::libtorch_by_rows, Runner::jax, Runner::pytorch, Runner::compiled,
                            Runner::onnxruntime}) {
    if (const std::optional<double> theirs = time(pass, peer)) best = std::min(*theirs, best.value_or(*theirs));
  }
  return best ? std::optional(*best / time(pass, Runner::fused).value_or(*time(pass, Runner::subgrad))) : std::nullopt;
}

Row measure(const Suite& suite, const Workload& workload, int rounds) try {
  const Inputs inputs = random_inputs(workload);
  Sides sides;
  for (const Runner runner : suite.runners) {
    if (applies(runner, workload)) sides[runner] = make_side(runner, workload, inputs);
  }
  if (sides.contains(Runner::libtorch) || sides.contains(Runner::pytorch) || sides.contains(Runner::fused))
    check_peers(sides, workload);

  Row row{workload.name, time_by_turns(sides, workload, rounds)};
  for (const Pass pass : passes_of(workload)) {
    if (const std::optional<double> limit = device_limit(workload, pass))
      row.microseconds[{pass, Runner::plain}] = 1e6 * *limit;
  }
  if (!suite.measures_memory || !workload.has_backward()) return row;
  for (const auto& [runner, side] : sides) {
    if (on_device()) {
      row.peak_megabytes[runner] = side->device_peak_bytes() / (1 << 20);
    } else if (runner <= Runner::libtorch) {
      row.peak_megabytes[runner] = peak_in_fresh_process(runner, workload);
    }
  }
  return row;
} catch (const std::exception& error) {
  return {.name = workload.name, .failure = error.what()};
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
