// Times subgrad beside libtorch and JAX, by turns and on the same inputs.

#include <benchmark/benchmark.h>
#include <getopt.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <string_view>

#include "report.hpp"

namespace bench {
namespace {

struct Settings {
  std::string python;
  std::string output;
  int rounds = 7;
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

std::string describe_run(const Settings& settings) {
  const char* tunables = std::getenv("GLIBC_TUNABLES");
  return "# Benchmark results\n\n- Processor: " + processor_name() + "\n- On " + std::to_string(threads) +
         " threads it " + machine_limits() + "\n- subgrad " + start_subgrad() + "; libtorch " + start_libtorch() +
         "; JAX " + (settings.python.empty() ? "left out" : start_jax(settings.python)) +
         "\n- Times are in microseconds, the median of " + std::to_string(settings.rounds) +
         " turns. A ratio is the faster peer's time over subgrad's; a loss is in bold\n" +
         (tunables != nullptr ? "" : "- GLIBC_TUNABLES was unset, which is unfair to libtorch; use \"make bench\"\n") +
         '\n';
}

void print_help() {
  std::printf(
      "ops_bench [SUITE | WORKLOAD]... [--jax PYTHON] [--rounds N] [--output STEM] [--profile] [--many-cores] "
      "[--benchmark_min_time=SECONDS]\n\nSuites, all of which run by default:\n");
  for (const Suite& suite : standard_suites()) std::printf("  %-25s %s\n", suite.name.c_str(), suite.title.c_str());
  std::printf(
      "\nWorkloads:\n%s\n--output writes STEM.md, and the first table as STEM.svg.\n--profile shows where subgrad's "
      "time goes, and compares nothing.\n--many-cores prints the shares of a loop and the gain that they allow, for 8 "
      "threads and for 64.\n",
      workload_forms);
}

Settings read_flags(int argc, char** argv) {
  const option flags[] = {{"jax", required_argument, nullptr, 'j'},
                          {"output", required_argument, nullptr, 'o'},
                          {"rounds", required_argument, nullptr, 'r'},
                          {"profile", no_argument, nullptr, 'f'},
                          {"many-cores", no_argument, nullptr, 'm'},
                          {"peak-of", required_argument, nullptr, 'p'},
                          {}};
  Settings settings;
  for (int flag = 0; (flag = getopt_long(argc, argv, "", flags, nullptr)) != -1;) {
    if (flag == '?') throw std::invalid_argument("see --help");
    if (flag == 'j') settings.python = optarg;
    if (flag == 'o') settings.output = optarg;
    if (flag == 'r') settings.rounds = std::max(std::stoi(optarg), 1);
    if (flag == 'f') settings.describe = subgrad_profile;
    if (flag == 'm') settings.describe = many_cores_row;
    if (flag == 'p') settings.peak_of = static_cast<Runner>(std::stoi(optarg));
  }
  return settings;
}

std::vector<Suite> chosen_suites(const std::vector<std::string>& names) {
  std::vector<Suite> standard = standard_suites();
  if (names.empty()) return standard;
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

void run(const Settings& settings, std::vector<Suite> suites) {
  check_openmp_runtimes();
  std::string report = describe_run(settings);
  std::fputs(report.c_str(), stdout);
  for (Suite& suite : suites) {
    if (settings.python.empty()) std::erase(suite.runners, Runner::jax);
    Table table{suite.title, {}};
    for (const Workload& workload : suite.workloads) {
      if (isatty(STDERR_FILENO) != 0) std::fprintf(stderr, "%-50s\r", workload.name.c_str());
      table.rows.push_back(measure(suite, workload, settings.rounds));
    }
    std::printf("%s", to_markdown(table).c_str());
    std::fflush(stdout);
    if (settings.output.empty()) continue;
    write_file(settings.output + ".md", report += to_markdown(table));
    if (&suite == suites.data()) write_file(settings.output + ".svg", to_svg(table));
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  // The default comes first, so that the user's flag overrides it.
  std::string min_time = "--benchmark_min_time=0.015";
  std::vector<char*> arguments{argv[0], min_time.data()};
  arguments.insert(arguments.end(), argv + 1, argv + argc);
  int count = static_cast<int>(arguments.size());
  arguments.push_back(nullptr);
  benchmark::Initialize(&count, arguments.data(), bench::print_help);
  const bench::Settings settings = bench::read_flags(count, arguments.data());
  const std::vector<std::string> names(arguments.begin() + optind, arguments.begin() + count);

  if (settings.peak_of) {
    bench::start_subgrad();
    bench::start_libtorch();
    std::printf("%f\n", bench::own_peak_megabytes(*settings.peak_of, bench::parse_workload(names.at(0))));
  } else if (settings.describe != nullptr) {
    bench::start_subgrad();
    for (const bench::Suite& suite : bench::chosen_suites(names)) {
      for (const bench::Workload& workload : suite.workloads) std::fputs(settings.describe(workload).c_str(), stdout);
    }
  } else {
    bench::run(settings, bench::chosen_suites(names));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "ops_bench: %s\n", error.what());
  return 1;
}
