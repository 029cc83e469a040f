// Times subgrad's ops beside libtorch's, in one process and on the same inputs.

#include <benchmark/benchmark.h>
#include <link.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <string_view>

#include "ratio_reporter.hpp"
#include "side.hpp"

namespace bench {
namespace {

constexpr int threads = 2;
constexpr float tolerance = 1e-5F;

void check_agreement(const Workload& workload, const std::vector<Array>& ours, const std::vector<Array>& theirs) {
  for (size_t k = 0; k < theirs.size(); ++k) {
    const std::string what =
        workload.name + ": subgrad and libtorch disagree on " + (k == 0 ? "the result" : "a gradient");
    if (ours[k].shape != theirs[k].shape) throw std::runtime_error(what + " in its shape");
    for (size_t i = 0; i < theirs[k].values.size(); ++i) {
      const float a = ours[k].values[i];
      const float b = theirs[k].values[i];
      if (std::abs(a - b) <= tolerance * std::abs(b)) continue;
      throw std::runtime_error(what + " at " + std::to_string(i) + ": " + std::to_string(a) + " and " +
                               std::to_string(b));
    }
  }
}

struct Sides {
  const Workload* workload = nullptr;
  std::unique_ptr<Side> subgrad;
  std::unique_ptr<Side> libtorch;
};

/// Makes `sides` those of `workload`, checked against each other. Only one workload's tensors are alive at a time.
void prepare(Sides& sides, const Workload& workload) {
  if (sides.workload == &workload) return;
  sides = {};
  const Inputs inputs = random_inputs(workload);
  sides = {&workload, subgrad_side(workload, inputs), libtorch_side(workload, inputs)};
  check_agreement(workload, sides.subgrad->results(), sides.libtorch->results());
}

void register_workload(const Workload& workload, Sides& sides) {
  const auto add = [&](const char* suffix, std::unique_ptr<Side> Sides::*side, void (Side::*pass)() const) {
    const auto body = [&workload, &sides, side, pass](benchmark::State& state) {
      prepare(sides, workload);
      const Side& timed = *(sides.*side);
      (timed.*pass)();  // fills the caches and wakes the threads
      for ([[maybe_unused]] auto iteration : state) (timed.*pass)();
    };
    benchmark::RegisterBenchmark((workload.name + suffix).c_str(), body)->UseRealTime()->Unit(benchmark::kMicrosecond);
  };
  add("/forward/subgrad", &Sides::subgrad, &Side::forward);
  add("/forward/libtorch", &Sides::libtorch, &Side::forward);
  add("/both/subgrad", &Sides::subgrad, &Side::both);
  add("/both/libtorch", &Sides::libtorch, &Side::both);
}

/// With two OpenMP runtimes, the idle threads of one would spin on the cores that the other is timed on.
std::string only_openmp_runtime() {
  std::vector<std::string> runtimes;
  const auto note = [](dl_phdr_info* library, size_t /*size*/, void* found) {
    const std::string_view path = library->dlpi_name;
    for (const char* name : {"/libgomp", "/libomp.", "/libiomp"}) {
      if (path.find(name) != std::string_view::npos) static_cast<std::vector<std::string>*>(found)->emplace_back(path);
    }
    return 0;
  };
  dl_iterate_phdr(note, &runtimes);
  if (runtimes.size() > 1)
    throw std::runtime_error("two OpenMP runtimes are loaded: " + runtimes[0] + ", " + runtimes[1]);
  return runtimes.empty() ? "none" : runtimes[0];
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "unknown";
}

void start_libraries() {
  benchmark::AddCustomContext("processor", processor_name());
  benchmark::AddCustomContext("subgrad", start_subgrad(threads));
  benchmark::AddCustomContext("libtorch", start_libtorch(threads));
  benchmark::AddCustomContext("threads", std::to_string(threads) + ", from " + only_openmp_runtime());
  const char* tunables = std::getenv("GLIBC_TUNABLES");
  benchmark::AddCustomContext(
      "GLIBC_TUNABLES", tunables != nullptr ? tunables : "unset, which is unfair to libtorch; use \"make bench\"");
}

void print_help() {
  std::puts(
      "ops_bench [WORKLOAD...] [flags]\n"
      "A workload is OP:SHAPE:AXES or OP:SHAPE:SHAPE, such as max:32x64x8:0,2 or mean:4096:all or minimum:64x8:8.\n"
      "Without any, the standard rows run. The flags are Google Benchmark's:");
  benchmark::PrintDefaultHelp();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  // Defaults come first, so that the user's flags override them.
  std::string repetitions = "--benchmark_repetitions=5";
  std::string min_time = "--benchmark_min_time=0.1";
  std::vector<char*> arguments{argv[0], repetitions.data(), min_time.data()};
  arguments.insert(arguments.end(), argv + 1, argv + argc);
  int count = static_cast<int>(arguments.size());
  arguments.push_back(nullptr);
  benchmark::Initialize(&count, arguments.data(), bench::print_help);

  std::vector<bench::Workload> workloads;
  for (int i = 1; i < count; ++i) workloads.push_back(bench::parse_workload(arguments[i]));
  if (workloads.empty()) workloads = bench::standard_workloads();

  bench::start_libraries();
  bench::Sides sides;
  for (const bench::Workload& workload : workloads) bench::register_workload(workload, sides);
  bench::RatioReporter reporter;
  const size_t matched = benchmark::RunSpecifiedBenchmarks(&reporter);
  reporter.print_table(workloads);
  return matched == 0 ? 1 : 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "ops_bench: %s\n", error.what());
  return 1;
}
