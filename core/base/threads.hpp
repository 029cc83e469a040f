#pragma once

#include <subgrad/core/base/function_ref.hpp>

#include <cstdint>

namespace subgrad {

/// The threads that one op may use: `SUBGRAD_NUM_THREADS` if set, else OpenMP's setting, which by default is the
/// processors that the process may use. It is 1 without OpenMP, and in a child that was forked from several threads.
int num_threads();
/// Sets them for the whole process, from 1 to 1024. Results have the same bits at any count.
void set_num_threads(int count);

namespace detail {

/// Elements of plain streaming work below which a thread costs more than it saves.
inline constexpr int64_t parallel_grain = 32768;

/// Set on a background thread, whose ops then start no threads: a second team would fight the first for the cores.
inline thread_local constinit bool works_alone = false;

/// The processors that this process may run on, or fewer if its container has a CPU quota; 1 without OpenMP.
int available_cores();

/// Whether a count is set from outside subgrad's functions: in the environment, or through OpenMP.
bool thread_count_is_imposed();

/// Puts `count` in place of what `set_num_threads` has set, and returns that. 0 stands for nothing.
int exchange_thread_count(int count);

/// The benchmark puts one here in place of OpenMP's. It calls `share` with each number below `workers`.
using Team = void (*)(int64_t workers, FunctionRef<void(int64_t)> share);
inline constinit Team simulated_team = nullptr;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }
/// The size of the fewest, and most even, pieces of at most `limit` that make up `total`.
constexpr int64_t even_size(int64_t total, int64_t limit) {
  return ceil_div(total, ceil_div(total, limit > 1 ? limit : 1));
}

/// Calls `body(begin, end)` on ranges that cover `count` items, each of about `cost` elements of work, and passes on
/// its exception. The ranges depend on the thread count, so an item's result must not depend on its range.
void parallel_for(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> body);

}  // namespace detail
}  // namespace subgrad
