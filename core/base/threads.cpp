#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/threads.hpp>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <string_view>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace subgrad {
namespace {

constexpr int max_threads = 1024;

#ifdef _OPENMP
std::atomic<int> chosen_threads{0};

int default_threads() {
  const char* setting = std::getenv("SUBGRAD_NUM_THREADS");
  if (setting == nullptr || *setting == '\0') return omp_get_max_threads();
  const std::string_view digits = setting;
  int count = 0;
  if (std::from_chars(digits.begin(), digits.end(), count).ptr != digits.end() || count < 1 || count > max_threads) {
    throw ValueError(detail::text("SUBGRAD_NUM_THREADS is \"", digits, "\"; use a number from 1 to ", max_threads));
  }
  return count;
}

void run_on_threads(int threads, int64_t count, detail::FunctionRef<void(int64_t, int64_t)> body) {
  std::exception_ptr error;
#pragma omp parallel num_threads(threads)
  {
    const int64_t team = omp_get_num_threads();
    const auto start_of = [&](int64_t member) { return count / team * member + std::min(member, count % team); };
    try {
      body(start_of(omp_get_thread_num()), start_of(omp_get_thread_num() + 1));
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
  if (detail::works_alone) return 1;
  if (const int chosen = chosen_threads.load(std::memory_order_relaxed); chosen != 0) return chosen;
  static const int by_default = default_threads();
  return by_default;
#else
  return 1;
#endif
}

void set_num_threads(int count) {
  if (count < 1 || count > max_threads) {
    throw ValueError(detail::text("set_num_threads: ", count, " is out of range; use 1 to ", max_threads));
  }
#ifdef _OPENMP
  chosen_threads.store(count, std::memory_order_relaxed);
#endif
}

void detail::parallel_for(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> body) {
  spend_work(count, cost);
  // `cost` covers the kernels that the body calls, on whichever thread.
  const ScopedValue<Budget*> paid(Budget::current, nullptr);
#ifdef _OPENMP
  const int64_t worthwhile = cost >= parallel_grain ? count : count * cost / parallel_grain;
  if (worthwhile > 1 && num_threads() > 1 && omp_in_parallel() == 0) {
    run_on_threads(static_cast<int>(std::min<int64_t>(worthwhile, num_threads())), count, body);
    return;
  }
#endif
  if (count > 0) body(0, count);
}

}  // namespace subgrad
