#pragma once

// Compiled kernels on disk. The cache only saves time: an entry that cannot be read or written is compiled again.

#include <filesystem>
#include <optional>
#include <string>

namespace subgrad::detail::kernels::gpu {

struct CachedKernel {
  /// The device, the compiler and the prelude.
  std::string target;
  /// The portable source.
  std::string source;
  std::string binary = {};
};

/// `SUBGRAD_CACHE_DIR`, or else subgrad/kernels in the user's cache folder. Empty for no cache.
std::filesystem::path kernel_cache_folder();

/// Nothing for a file that is missing, damaged or of another version.
std::optional<CachedKernel> read_cached_kernel(const std::filesystem::path& file);

/// The binary for the target and the source of `wanted`.
std::optional<std::string> find_cached_binary(const std::filesystem::path& folder, const CachedKernel& wanted);

/// Other processes see the old entry or the new one, and never a part.
void cache_kernel(const std::filesystem::path& folder, const CachedKernel& kernel);

}  // namespace subgrad::detail::kernels::gpu
