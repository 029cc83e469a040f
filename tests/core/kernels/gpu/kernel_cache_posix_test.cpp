// The kernel cache saves time when it can, and never does harm.

#include <subgrad/core/kernels/gpu/kernel_cache.hpp>

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/kernels/gpu/support.hpp"
#include "support/scratch_folder.hpp"

namespace subgrad::test {
namespace {

struct CacheFolder : ScratchFolder {
  CacheFolder() { use(path("")); }
  ~CacheFolder() { use(before); }

  static void use(const std::string& folder) { setenv("SUBGRAD_CACHE_DIR", folder.c_str(), 1); }

  /// Runs one kernel as a new process would, and says whether it was compiled.
  static bool compiles() {
    const Device fresh = fresh_device();
    const auto negate = [&] {
      CHECK(neg(to(tensor({1.F, -2.F}), fresh)).to_vector<float>() == std::vector{-1.F, 2.F});
    };
    return activity_of(negate, fresh).compilations == 1;
  }

  std::string entry() const { return *names().begin(); }

  static inline const std::string before = gpu::kernel_cache_folder();
};

TEST_CASE_METHOD(CacheFolder, "a kernel is compiled once, and again if its entry is damaged", "[device]") {
  CHECK(compiles());
  CHECK_FALSE(compiles());
  REQUIRE(names().size() == 1);
  const std::string whole = content_of(path(entry()));
  std::string flipped = whole;
  flipped[whole.size() - 100] ^= 1;
  for (const std::string& damaged :
       {std::string(), whole.substr(0, whole.size() / 2), flipped, whole + "x",
        std::string("subgrad-kernel 1 0 99999999999 99999999999\n"), "subgrad-kernel 2" + whole.substr(16)}) {
    write(entry(), damaged);
    CHECK(compiles());
    CHECK_FALSE(compiles());
  }

  // Sound, but not a binary that the driver takes.
  gpu::CachedKernel foreign = gpu::read_cached_kernel(path(entry())).value();
  foreign.binary = "no binary";
  gpu::cache_kernel(path(""), foreign);
  CHECK(compiles());
  CHECK(names().size() == 1);
}

TEST_CASE_METHOD(CacheFolder, "a cache that cannot be written only costs time", "[device]") {
  CHECK(compiles());
  const std::string name = entry();
  std::filesystem::remove(path(name));
  std::filesystem::create_directories(path(name + "/in the way"));
  CHECK(compiles());
  CHECK(names().size() == 1);
  std::filesystem::remove_all(path(name));
  REQUIRE(mkfifo(path(name).c_str(), 0600) == 0);
  CHECK(compiles());

  // Root may write to any folder, but not to these.
  for (const std::string& folder : {write("a file", "") + "/kernels", std::string("/proc"), std::string()}) {
    use(folder);
    CHECK(compiles());
    CHECK(compiles());
  }
}

TEST_CASE_METHOD(CacheFolder, "two processes that share a cache see only whole entries", "[device]") {
  const auto version = [](char letter) { return gpu::CachedKernel{"target", "source", std::string(200'000, letter)}; };
  gpu::cache_kernel(path(""), version('a'));
  const auto churn = [&](char letter) {
    bool whole = true;
    for (int round = 0; round < 200; ++round) {
      gpu::cache_kernel(path(""), version(letter));
      const std::optional<std::string> found = gpu::find_cached_binary(path(""), version(letter));
      whole = whole && (found == version('a').binary || found == version('b').binary);
    }
    return whole;
  };
  const pid_t child = fork();
  if (child == 0) _exit(churn('b') ? 0 : 1);
  CHECK(churn('a'));
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(names().size() == 1);
}

}  // namespace
}  // namespace subgrad::test
