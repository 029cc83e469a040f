#include <subgrad/core/base/system/machine.hpp>
#include <subgrad/core/base/system/path.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>

namespace subgrad::detail {
namespace {

constexpr double unlimited = std::numeric_limits<int>::max();

/// The limit of one group. Version 2 keeps both numbers in one file. No limit is written "max" there, and -1 in
/// version 1.
double quota_in(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? std::ceil(quota / period) : unlimited;
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  double least = unlimited;
  std::ifstream groups(to_path(root) / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path)) {
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    // Every group above this process limits it too. A container may see its own group as the topmost one.
    std::filesystem::path group = to_path(root) / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    least = std::min(least, quota_in(group));
    for (const std::filesystem::path& name : std::filesystem::path(path).relative_path())
      least = std::min(least, quota_in(group /= name));
  }
  return least < unlimited ? std::optional(static_cast<int>(least)) : std::nullopt;
}

}  // namespace subgrad::detail
