// How the library lives in a process: its threads, forks, and the memory that it gives back.

#include <subgrad/core/base/system/machine.hpp>

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <atomic>
#include <filesystem>
#include <fstream>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace subgrad::test {
namespace {

/// Sets a count, or with 0 none, until the end of the scope.
class ThreadCount {
 public:
  explicit ThreadCount(int count) : before_(detail::exchange_thread_count(count)) {}
  ThreadCount(const ThreadCount&) = delete;
  ~ThreadCount() { detail::exchange_thread_count(before_); }

 private:
  int before_;
};

TEST_CASE("ops of every size share one set of threads") {
  const ThreadCount threads(8);
  std::atomic<int> seen = 0;
  for (int round = 0; round < 20; ++round) {
    for (const int64_t items : {8, 2, 64, 3}) {
      detail::parallel_for(items, detail::parallel_grain, [&](int64_t /*begin*/, int64_t /*end*/) {
        thread_local bool is_known = false;
        if (!std::exchange(is_known, true)) ++seen;
      });
    }
  }
  CHECK(seen == num_threads());
}

#ifdef _OPENMP
TEST_CASE("OpenMP's count is followed whenever it is set, unless subgrad has one") {
  if (std::getenv("SUBGRAD_NUM_THREADS") != nullptr) return;
  const ThreadCount unset(0);
  const int before = omp_get_max_threads();
  sum(ones({1'000'000}));
  omp_set_num_threads(before + 3);
  CHECK(num_threads() == before + 3);
  set_num_threads(2);
  CHECK(num_threads() == 2);
  omp_set_num_threads(before);
}
#endif

TEST_CASE("a CPU quota is the least of the control groups around the process, rounded up") {
  using Files = std::vector<std::pair<std::string, std::string>>;
  const auto quota = [](const std::string& groups, const Files& files) {
    const ScratchFolder root;
    std::filesystem::create_directories(detail::to_path(root.path("proc/self")));
    root.write("proc/self/cgroup", groups);
    for (const auto& [name, content] : files) {
      std::filesystem::create_directories(detail::to_path(root.path("sys/fs/cgroup/" + name)).parent_path());
      root.write("sys/fs/cgroup/" + name, content);
    }
    return detail::cpu_quota(root.path("")).value_or(0);
  };
  CHECK(quota("0::/\n", {{"cpu.max", "250000 100000\n"}}) == 3);
  CHECK(quota("0::/\n", {{"cpu.max", "5000 100000\n"}}) == 1);
  CHECK(quota("0::/\n", {{"cpu.max", "max 100000\n"}}) == 0);
  CHECK(quota("0::/pod/app\n", {{"pod/cpu.max", "400000 100000\n"}, {"pod/app/cpu.max", "max 100000\n"}}) == 4);
  CHECK(quota("", {}) == 0);

  const std::string version1 = "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n";
  CHECK(quota(version1, {{"cpu/cpu.cfs_quota_us", "100000\n"}, {"cpu/cpu.cfs_period_us", "50000\n"}}) == 2);
  CHECK(quota(version1, {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}) == 0);
}

#ifndef _WIN32
/// Whether a child of this process finishes `body`, and that returns true. One that hangs is ended by an alarm.
bool holds_in_child(detail::FunctionRef<bool()> body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST_CASE("a child of fork finishes its large ops, and the parent keeps its threads") {
  const ThreadCount threads(2);
  const int before = num_threads();
  const Tensor x = ones({1000, 1000});
  sum(x);
  CHECK(holds_in_child([&] {
    set_num_threads(2);
    return sum(matmul(x, x) / 1000).item<float>() == 1e6F;
  }));
  CHECK(num_threads() == before);
}

TEST_CASE("a child goes on with a loader that was prefetching") {
  const auto make = [](int64_t index) { return Tensors{tensor(index) + cast(sum(rand({50'000})) * 0, DType::int64)}; };
  DataLoader loader(20, make, {.batch_size = 1, .shuffle = false, .prefetch = 2});
  const auto counts_on = [&] {
    int64_t next = 1;
    while (next < 20 && loader.next()[0].item<int64_t>() == next) ++next;
    return next == 20;
  };
  loader.next();
  CHECK(holds_in_child(counts_on));
  CHECK(counts_on());
}
#endif

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)
int64_t resident_bytes() {
  int64_t size = 0;
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

TEST_CASE("released memory goes back to the system, though small tensors lie between the freed ones") {
  release_cached_memory();
  const int64_t before = resident_bytes();
  Tensors kept;
  {
    Tensors freed;
    for (int64_t i = 0; i < 2000; ++i) {
      freed.push_back(ones({17'000 + i}));
      kept.push_back(ones({200}));
    }
    REQUIRE(resident_bytes() - before > 100 << 20);
  }
  release_cached_memory();
  CHECK(resident_bytes() - before < 30 << 20);
}
#endif

}  // namespace
}  // namespace subgrad::test
