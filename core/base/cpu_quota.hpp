#pragma once

#include <filesystem>
#include <optional>

namespace subgrad::detail {

/// The processors' worth of time that Linux's control groups allow this process, rounded up; nothing if there is no
/// limit. `root` holds `proc` and `sys`.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace subgrad::detail
