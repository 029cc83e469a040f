#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/system/machine.hpp>
#include <subgrad/core/base/system/process.hpp>
#include <subgrad/core/base/threads.hpp>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <exception>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace subgrad {
namespace {

constexpr int max_threads = 1024;

std::atomic<int> chosen_threads{0};

#ifdef _OPENMP

/// OpenMP's threads do not survive a fork, and GCC's runtime would wait for them for ever.
bool lost_its_threads = false;

[[maybe_unused]] const bool watches_forks =
    detail::on_fork(nullptr, nullptr, [] { lost_its_threads = detail::may_have_had_threads(); });

/// OpenMP starts from the processors that the process had at its start, and knows nothing of a quota. Any other count
/// is the user's.
const int default_of_openmp = std::getenv("OMP_NUM_THREADS") == nullptr ? omp_get_num_procs() : 0;

/// 0 if the variable is not set.
int threads_from_environment() {
  const char* setting = std::getenv("SUBGRAD_NUM_THREADS");
  if (setting == nullptr || *setting == '\0') return 0;
  const int count = detail::number_in<int>(setting).value_or(0);
  if (count < 1 || count > max_threads) {
    throw ValueError(detail::text("SUBGRAD_NUM_THREADS is \"", setting, "\"; use a number from 1 to ", max_threads));
  }
  return count;
}

/// What the user has set in any other way than by `set_num_threads`, or 0.
int threads_set_elsewhere() {
  static const int stated = threads_from_environment();
  if (stated != 0) return stated;
  const int of_openmp = omp_get_max_threads();
  return of_openmp != default_of_openmp ? of_openmp : 0;
}

/// The team always has the same size, however few of its members get work. When that size changes, GCC's runtime ends
/// threads and makes new ones.
void run_on_threads(int threads, int64_t worthwhile, int64_t count, detail::FunctionRef<void(int64_t, int64_t)> body) {
  const auto run_share = [&](int64_t own, int64_t workers) {
    const auto start_of = [&](int64_t member) { return count / workers * member + std::min(member, count % workers); };
    body(start_of(own), start_of(own + 1));
  };
  if (detail::simulated_team != nullptr) {
    const int64_t workers = std::min<int64_t>(worthwhile, threads);
    return detail::simulated_team(workers, [&](int64_t own) { run_share(own, workers); });
  }
  std::exception_ptr error;
  detail::Budget* const budget = detail::Budget::of_scratch;
#pragma omp parallel num_threads(threads)
  {
    const int64_t workers = std::min<int64_t>(worthwhile, omp_get_num_threads());
    const int64_t own = omp_get_thread_num();
    const detail::ScopedValue<detail::Budget*> charged(detail::Budget::of_scratch, budget);
    try {
      if (own < workers) run_share(own, workers);
    } catch (...) {
#pragma omp critical(subgrad_worker_error)
      error = std::current_exception();
    }
  }
  if (error) std::rethrow_exception(error);
}
#endif

}  // namespace

int num_threads() {
#ifdef _OPENMP
  if (detail::works_alone || lost_its_threads) return 1;
  if (const int chosen = chosen_threads.load(std::memory_order_relaxed); chosen != 0) return chosen;
  const int elsewhere = threads_set_elsewhere();
  return elsewhere != 0 ? elsewhere : detail::available_cores();
#else
  return 1;
#endif
}

void set_num_threads(int count) {
  if (count < 1 || count > max_threads) {
    throw ValueError(detail::text("set_num_threads: ", count, " is out of range; use 1 to ", max_threads));
  }
  detail::exchange_thread_count(count);
}

int detail::exchange_thread_count(int count) { return chosen_threads.exchange(count, std::memory_order_relaxed); }

bool detail::thread_count_is_imposed() {
#ifdef _OPENMP
  return threads_from_environment() != 0 || omp_get_max_threads() != default_of_openmp;
#else
  return false;
#endif
}

int detail::available_cores() {
#ifdef _OPENMP
  static const int cores = std::min(omp_get_num_procs(), cpu_quota().value_or(INT_MAX));
  return cores;
#else
  return 1;
#endif
}

void detail::parallel_for(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> body) {
  spend_work(count, cost);
  // `cost` covers the kernels that the body calls, on whichever thread.
  const ScopedValue<Budget*> paid(Budget::current, nullptr);
#ifdef _OPENMP
  const int64_t worthwhile = cost >= parallel_grain ? count : count * cost / parallel_grain;
  if (const int threads = worthwhile > 1 ? num_threads() : 1; threads > 1 && omp_in_parallel() == 0)
    return run_on_threads(threads, worthwhile, count, body);
#endif
  if (count > 0) body(0, count);
}

}  // namespace subgrad
