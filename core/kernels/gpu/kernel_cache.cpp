// An entry is a line "subgrad-kernel VERSION CRC SIZE SIZE", then the target and the source in those sizes, and then
// the binary. The CRC covers all three.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/base/system/process.hpp>
#include <subgrad/core/kernels/gpu/kernel_cache.hpp>

#include <zlib.h>

#include <fstream>
#include <random>

namespace subgrad::detail::kernels::gpu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view magic = "subgrad-kernel";
constexpr int format_version = 1;
constexpr uintmax_t largest_entry = 64 << 20;

uint64_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// Two kernels may get one name. Each then finds the other's source, and replaces the entry.
fs::path file_for(const fs::path& folder, const CachedKernel& kernel) {
  return folder / text(std::hash<std::string>()(kernel.target + kernel.source), ".kernel");
}

}  // namespace

fs::path kernel_cache_folder() {
  if (const auto chosen = environment_variable("SUBGRAD_CACHE_DIR")) return to_path(*chosen);
  const std::string caches = cache_folder();
  return caches.empty() ? fs::path() : to_path(caches) / "subgrad/kernels";
}

std::optional<CachedKernel> read_cached_kernel(const fs::path& file) {
  // This also fails for a folder or a pipe, which a read would wait on.
  std::error_code error;
  const uintmax_t size = fs::file_size(file, error);
  if (error || size > largest_entry) return std::nullopt;

  std::ifstream in(file, std::ios::binary);
  in.imbue(std::locale::classic());
  std::string word;
  int version = 0;
  uint64_t crc = 0;
  size_t target = 0;
  size_t source = 0;
  if (!(in >> word >> version >> crc >> target >> source) || word != magic || version != format_version) {
    return std::nullopt;
  }
  std::string rest(size, '\0');
  rest.resize(in.ignore().read(rest.data(), static_cast<std::streamsize>(size)).gcount());
  if (checksum(rest) != crc || target > rest.size() || source > rest.size() - target) return std::nullopt;
  return CachedKernel{rest.substr(0, target), rest.substr(target, source), rest.substr(target + source)};
}

std::optional<std::string> find_cached_binary(const fs::path& folder, const CachedKernel& wanted) {
  if (folder.empty()) return std::nullopt;
  std::optional<CachedKernel> found = read_cached_kernel(file_for(folder, wanted));
  if (!found || found->target != wanted.target || found->source != wanted.source) return std::nullopt;
  return std::move(found->binary);
}

void cache_kernel(const fs::path& folder, const CachedKernel& kernel) {
  if (folder.empty()) return;
  std::error_code error;
  fs::create_directories(folder, error);
  const fs::path draft = folder / text("draft-", process_id(), '-', std::random_device()());
  Descriptor file(draft.string(), Opening::create);
  if (!file) return;
  const std::string rest = kernel.target + kernel.source + kernel.binary;
  const std::string entry = text(magic, ' ', format_version, ' ', checksum(rest), ' ', kernel.target.size(), ' ',
                                 kernel.source.size(), '\n') +
                            rest;
  const bool is_whole = file.write(entry);
  file = Descriptor();
  if (is_whole) fs::rename(draft, file_for(folder, kernel), error);
  fs::remove(draft, error);
}

}  // namespace subgrad::detail::kernels::gpu
