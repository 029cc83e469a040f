// Times subgrad beside libtorch and JAX, or on a device beside PyTorch, by turns and on the same inputs.

#include <benchmark/benchmark.h>
#include <getopt.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string_view>

#include "dry_run.hpp"
#include "report.hpp"

namespace bench {
namespace {

struct Settings {
  /// The Python of each peer that needs one.
  std::map<Runner, std::string> pythons;
  std::string output;
  int rounds = 0;
  bool alone = false;
  /// What to print for each workload, in place of a comparison.
  std::string (*describe)(const Workload&) = nullptr;
  std::optional<Runner> peak_of;
};

/// With two OpenMP runtimes, the idle threads of one would spin on the cores that the other is timed on.
void check_openmp_runtimes() {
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
}

std::string processor_field(const std::string& key) {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with(key + '\t')) return line.substr(line.find(':') + 2);
  }
  return "unknown";
}

/// A virtual machine may give no more than a brand as the name.
std::string processor_name() {
  return processor_field("model name") + ", family " + processor_field("cpu family") + ", model " +
         processor_field("model");
}

/// Starts the runners, and says what they are and what they run on.
std::string start_runners(const Settings& settings) {
  std::string versions = "subgrad " + start_subgrad();
  const bool has_libtorch = !on_device() && !settings.alone;
  if (has_libtorch) versions += "; libtorch " + start_libtorch();
  for (const auto& [runner, python] : settings.pythons)
    versions.append("; ").append(name_of(runner)).append(" ").append(start_python(runner, python));
  const std::string limits = on_device() ? "The device " + device_limits()
                                         : "On " + std::to_string(threads) + " threads it " + machine_limits();
  const bool is_unfair = has_libtorch && std::getenv("GLIBC_TUNABLES") == nullptr;
  return "# Benchmark results\n\n- Processor: " + processor_name() + "\n- " + limits + "\n- " + versions +
         "\n- Times are in microseconds, the median of " + std::to_string(settings.rounds) +
         " turns. A ratio is the faster peer's time over subgrad's; a loss is in bold\n" +
         (is_unfair ? "- GLIBC_TUNABLES was unset, which is unfair to libtorch; use \"make bench\"\n" : "") + '\n';
}

void print_help() {
  std::printf(
      "ops_bench [SUITE | WORKLOAD]... [--jax PYTHON] [--torch PYTHON] [--onnx FOLDER] [--many-cores] [FLAG]...\n"
      "device_bench [SUITE | WORKLOAD]... --device NAME [--torch PYTHON [--compile]] [FLAG]...\n"
      "device_bench [SUITE | WORKLOAD]... --dry-run FOLDER\n");
  for (const auto& [where, suites] : {std::pair{"the CPU", cpu_suites()}, std::pair{"a device", device_suites()}}) {
    std::printf("\nSuites on %s, all of which run by default:\n", where);
    for (const Suite& suite : suites) std::printf("  %-25s %s\n", suite.name.c_str(), suite.title.c_str());
  }
  std::printf(
      "\nWorkloads:\n%s\nFlags:\n"
      "  --alone                   leaves the peers out\n"
      "  --compile                 adds torch.compile as a peer, as --torch does on the CPU; with --profile, shows a "
      "plan\n"
      "  --onnx FOLDER             where onnx_models.py has written; adds ONNX Runtime, from the Python of --torch\n"
      "  --threads N               for each runner; 2 by default\n"
      "  --rounds N                the turns of each runner; 7 by default, and 3 on a device\n"
      "  --benchmark_min_time=S    the least seconds of a turn\n"
      "  --output STEM             writes STEM.md, and the first table as STEM.svg\n"
      "  --profile                 shows where subgrad's time goes, and compares nothing\n"
      "  --dry-run FOLDER          counts what an H100 would be given, and leaves the hot kernels there\n"
      "  --many-cores              prints the shares of a loop and the gain that they allow, for 8 threads and for "
      "64\n",
      workload_forms);
}

Settings read_flags(int argc, char** argv) {
  const option flags[] = {{"jax", required_argument, nullptr, 'j'},     {"torch", required_argument, nullptr, 't'},
                          {"compile", no_argument, nullptr, 'c'},       {"alone", no_argument, nullptr, 'a'},
                          {"device", required_argument, nullptr, 'd'},  {"threads", required_argument, nullptr, 'n'},
                          {"output", required_argument, nullptr, 'o'},  {"rounds", required_argument, nullptr, 'r'},
                          {"profile", no_argument, nullptr, 'f'},       {"many-cores", no_argument, nullptr, 'm'},
                          {"peak-of", required_argument, nullptr, 'p'}, {"onnx", required_argument, nullptr, 'x'},
                          {"dry-run", required_argument, nullptr, 'y'}, {}};
  Settings settings;
  bool compiles = false;
  for (int flag = 0; (flag = getopt_long(argc, argv, "", flags, nullptr)) != -1;) {
    if (flag == '?') throw std::invalid_argument("see --help");
    if (flag == 'j') settings.pythons[Runner::jax] = optarg;
    if (flag == 't') settings.pythons[Runner::pytorch] = optarg;
    if (flag == 'c') compiles = true;
    if (flag == 'x') onnx_folder = optarg;
    if (flag == 'a') settings.alone = true;
    if (flag == 'd') device = optarg;
    if (flag == 'n') threads = std::max(std::stoi(optarg), 1);
    if (flag == 'o' || flag == 'y') settings.output = optarg;
    if (flag == 'y') is_dry = true;
    if (flag == 'r') settings.rounds = std::max(std::stoi(optarg), 1);
    if (flag == 'f') settings.describe = subgrad_profile;
    if (flag == 'm') settings.describe = many_cores_row;
    if (flag == 'p') settings.peak_of = static_cast<Runner>(std::stoi(optarg));
  }
  if (settings.rounds == 0) settings.rounds = on_device() ? 3 : 7;
  if (on_device() && settings.pythons.contains(Runner::jax)) throw std::invalid_argument("--jax is for the CPU");
  if (compiles && settings.describe == subgrad_profile) {
    settings.describe = compiled_profile;
    return settings;
  }
  if (compiles && !settings.pythons.contains(Runner::pytorch)) throw std::invalid_argument("--compile needs --torch");
  if (compiles) settings.pythons[Runner::compiled] = settings.pythons.at(Runner::pytorch);
  if (!on_device() && settings.pythons.contains(Runner::pytorch)) {
    const std::string python = settings.pythons.extract(Runner::pytorch).mapped();
    settings.pythons[Runner::compiled] = python;
    if (!onnx_folder.empty()) settings.pythons[Runner::onnxruntime] = python;
  }
  if (settings.alone) settings.pythons.clear();
  return settings;
}

std::vector<Suite> chosen_suites(const std::vector<std::string>& names) {
  std::vector<Suite> standard = on_device() ? device_suites() : cpu_suites();
  if (names.empty()) {
    std::erase_if(standard, [](const Suite& suite) { return suite.name == "onnx" && onnx_folder.empty(); });
    return standard;
  }
  std::vector<Suite> suites;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(standard, name, &Suite::name);
    const Suite suite = found != standard.end() ? *found : suite_of(parse_workload(name));
    if (suite.name.empty() && !suites.empty() && suites.back().title == suite.title) {
      suites.back().workloads.push_back(suite.workloads.front());
    } else {
      suites.push_back(suite);
    }
  }
  return suites;
}

void write_file(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush)) throw std::runtime_error("cannot write " + path);
}

/// Returns whether every row was measured.
bool run(const Settings& settings, std::vector<Suite> suites) {
  check_openmp_runtimes();
  std::string report = start_runners(settings);
  bool is_whole = true;
  std::fputs(report.c_str(), stdout);
  for (Suite& suite : suites) {
    std::erase_if(suite.runners, [&](Runner runner) {
      if (runner == Runner::jax || runner >= Runner::pytorch) return !is_started(runner);
      return settings.alone && runner != Runner::subgrad && runner != Runner::fused && runner != Runner::plain;
    });
    Table table{suite.title, {}};
    for (const Workload& workload : suite.workloads) {
      if (isatty(STDERR_FILENO) != 0) std::fprintf(stderr, "%-50s\r", workload.name.c_str());
      table.rows.push_back(measure(suite, workload, settings.rounds));
      is_whole = is_whole && table.rows.back().failure.empty();
    }
    std::printf("%s", to_markdown(table).c_str());
    std::fflush(stdout);
    if (settings.output.empty()) continue;
    write_file(settings.output + ".md", report += to_markdown(table));
    if (&suite == suites.data()) write_file(settings.output + ".svg", to_svg(table));
  }
  return is_whole;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  // The default comes first, so that the user's flag overrides it. A device's times are steadier, so its turns are
  // shorter.
  const bool names_device =
      std::any_of(argv, argv + argc, [](std::string_view word) { return word.starts_with("--device"); });
  std::string min_time = names_device ? "--benchmark_min_time=0.004" : "--benchmark_min_time=0.015";
  std::vector<char*> arguments{argv[0], min_time.data()};
  arguments.insert(arguments.end(), argv + 1, argv + argc);
  int count = static_cast<int>(arguments.size());
  arguments.push_back(nullptr);
  benchmark::Initialize(&count, arguments.data(), bench::print_help);
  const bench::Settings settings = bench::read_flags(count, arguments.data());
  const std::vector<std::string> names(arguments.begin() + optind, arguments.begin() + count);

  if (bench::is_dry) {
#ifdef BENCH_HAS_CUDA
    return bench::dry_run(bench::chosen_suites(names), settings.output) ? 0 : 1;
#else
    throw std::invalid_argument("a dry run needs a build with the CUDA toolkit");
#endif
  }
  if (settings.peak_of) {
    bench::start_subgrad();
    bench::start_libtorch();
    std::printf("%f\n", bench::own_peak_megabytes(*settings.peak_of, bench::parse_workload(names.at(0))));
  } else if (settings.describe != nullptr) {
    bench::start_subgrad();
    for (const bench::Suite& suite : bench::chosen_suites(names)) {
      for (const bench::Workload& workload : suite.workloads) std::cout << settings.describe(workload) << std::flush;
    }
  } else {
    return bench::run(settings, bench::chosen_suites(names)) ? 0 : 1;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}
