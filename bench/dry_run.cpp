#include <subgrad/subgrad.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>

#include "device.hpp"
#include "dry_card.hpp"
#include "dry_run.hpp"

namespace sg = subgrad;

namespace bench {
namespace {

constexpr int64_t multiprocessors = 132;
/// A launch that moves less is over in about the time that it takes to start one.
constexpr int64_t hot_bytes = 8 << 20;
/// The most bytes that a pass may move, over the least. Reading the input of a scan or a reduction twice takes more.
constexpr double most_excess = 1.45;

/// For a pass that memory bounds: it reads the operands and writes the result. Backward reads the upstream gradient and
/// writes theirs, and reads them again if it is element-wise.
std::optional<double> least_bytes(const Workload& workload, Pass pass) {
  if (!workload.is_bound_by_memory()) return std::nullopt;
  double operands = 0;
  for (const Sizes& shape : workload.shapes) operands += static_cast<double>(product_of(shape) * workload.item_bytes());
  const double forward = operands + workload.result_bytes();
  return pass == Pass::forward ? forward : 2 * forward + (workload.op >= Op::minimum ? operands : 0);
}

class Audit {
 public:
  explicit Audit(std::filesystem::path folder) : folder_(std::move(folder)) {
    std::filesystem::create_directories(folder_);
    chosen_device() = card_.device;
  }

  /// The lines of a regular one start at multiples of 16 bytes. Of a model, the training step is held to that.
  void add(const Workload& workload, bool is_regular) {
    for (const Pass pass : passes_of(workload)) {
      const std::unique_ptr<Side> side = subgrad_side(workload, random_inputs(workload));
      // The first passes capture a plan and make an optimizer's state.
      side->seconds(pass, 2);
      card_.queue.clear();
      card_.uploads = 0;
      card_.waits = -2;  // those around the pass
      sg::reset_peak_memory(card_.device);
      side->seconds(pass, 1);
      report(workload.name + (workload.compiled ? " compiled" : ""), pass, least_bytes(workload, pass),
             is_regular && (pass == Pass::both || !workload.is_model()));
    }
  }

  /// Each of these has one fault, which machine_code.py must find.
  void add_planted_kernels() {
    const std::string whole =
        "const Pack p = ((GLOBAL const Pack*)x)[GLOBAL_ID]; GLOBAL Pack* out = (GLOBAL Pack*)y + GLOBAL_ID;";
    const std::pair<const char*, std::string> kernels[] = {
        {"spills", whole + "Pack held[64]; for (int k = 0; k < n; ++k) held[k] = out[k]; *out = held[(int)p.v[0]];"},
        {"occupancy",
         whole +
             "Pack held[48]; EACH(k, 48) held[k] = out[k * n]; BARRIER(); *out = p; EACH(k, 48) out[k + 1] = held[k];"},
        {"narrow", "y[GLOBAL_ID] = x[GLOBAL_ID];"},
        {"division", whole + "for (i64 k = 0; k < n; ++k) out[(k + GLOBAL_ID) / y_count] = p;"}};
    const sg::Tensor x = draw_on_device({{1024}});
    for (const auto& [fault, body] : kernels) {
      sg::DeviceKernel(body, pack_type).launch(1, {{"y", sg::zeros_like(x)}}, {{"x", x}, {"n", int64_t{1}}});
      entry_of(card_.queue.back())["planted"] = fault;
    }
  }

  bool finish() const {
    std::ofstream(folder_ / "kernels.json") << kernels_.dump(1);
    for (const std::string& fault : faults_) std::printf("FAILED: %s\n", fault.c_str());
    return faults_.empty();
  }

 private:
  nlohmann::json& entry_of(const Queued& launch) {
    const std::string file =
        launch.name + ('_' + std::to_string(numbers_.emplace(launch.cubin, numbers_.size()).first->second)) + ".cubin";
    if (!kernels_.contains(file)) std::ofstream(folder_ / file, std::ios::binary) << *launch.cubin;
    return kernels_[file];
  }

  void report(const std::string& name, Pass pass, std::optional<double> least, bool is_regular) {
    const std::string row = name + ", " + name_of(pass);
    double bytes = 0;
    for (const Queued& launch : card_.queue) bytes += static_cast<double>(launch.bytes);
    std::optional<int64_t> fewest_groups;
    for (const Queued& launch : card_.queue) {
      if (launch.cubin == nullptr || launch.bytes < hot_bytes) continue;
      fewest_groups = std::min(launch.groups, fewest_groups.value_or(launch.groups));
      nlohmann::json& moved = entry_of(launch)["shares"][row];
      moved = static_cast<double>(launch.bytes) / bytes + (moved.is_null() ? 0 : moved.get<double>());
      if (is_regular) entry_of(launch)["regular_shares"][row] = moved;
      if (launch.groups < multiprocessors) faults_.push_back(row + ": " + launch.name + " leaves multiprocessors idle");
    }
    if (card_.waits > 0) faults_.push_back(row + ": it waits");
    if (least && bytes > most_excess * *least) faults_.push_back(row + ": it moves too many bytes");
    std::printf("| `%s` | %s | %zu | %ld | %ld | %.0f | ", name.c_str(), name_of(pass), card_.queue.size(), card_.waits,
                card_.uploads, bytes / 1e6);
    least ? std::printf("%.2f | ", bytes / *least) : std::printf("| ");
    std::printf("%s | %.0f |\n", fewest_groups ? std::to_string(*fewest_groups).c_str() : "",
                static_cast<double>(sg::memory_stats(card_.device).peak) / 1e6);
    std::fflush(stdout);
  }

  std::filesystem::path folder_;
  DryCard card_;
  std::map<const std::string*, size_t> numbers_;
  nlohmann::json kernels_;
  std::vector<std::string> faults_;
};

}  // namespace

bool dry_run(const std::vector<Suite>& suites, const std::string& folder) {
  // A back end lives as long as the process.
  static Audit& audit = *new Audit(folder);
  std::printf(
      "| Workload | Pass | Launches | Waits | Uploads | MB moved | Over the least | Fewest groups | Peak MB "
      "|\n|---|---|--:|--:|--:|--:|--:|--:|--:|\n");
  for (const Suite& suite : suites) {
    for (Workload workload : suite.workloads) {
      workload.compiled = std::ranges::count(suite.runners, Runner::fused) > 0;
      audit.add(workload, suite.name != "odd");
    }
  }
  audit.add_planted_kernels();
  return audit.finish();
}

}  // namespace bench
