// What bounds a pass on more cores than this machine has. The threads' shares of each loop are run one after another
// and timed, and the loop counts as its longest. It says nothing of the memory's limit, or of what waking threads
// costs.

#include <subgrad/core/base/scoped_value.hpp>
#include <subgrad/core/base/threads.hpp>

#include <algorithm>
#include <cstdio>

#include "side.hpp"

namespace bench {
namespace {

namespace detail = subgrad::detail;

struct Tally {
  double shared = 0;
  double longest = 0;
  /// Each loop's shares, weighted by its time.
  double shares = 0;
} tally;

void run_in_turn(int64_t workers, detail::FunctionRef<void(int64_t)> share) {
  const detail::ScopedValue<bool> alone(detail::works_alone, true);
  double all = 0;
  double longest = 0;
  for (int64_t worker = 0; worker < workers; ++worker) {
    const auto start = std::chrono::steady_clock::now();
    share(worker);
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    all += seconds;
    longest = std::max(longest, seconds);
  }
  tally = {tally.shared + all, tally.longest + longest, tally.shares + all * static_cast<double>(workers)};
}

}  // namespace

std::string many_cores_row(const Workload& workload) {
  const std::unique_ptr<Side> side = subgrad_side(workload, random_inputs(workload));
  const Pass pass = workload.has_backward() ? Pass::both : Pass::forward;
  subgrad::set_num_threads(1);
  side->seconds(pass, 1);
  const double alone = std::min(side->seconds(pass, 1), side->seconds(pass, 1));
  const detail::ScopedValue<detail::Team> team(detail::simulated_team, run_in_turn);
  std::string row = "| `" + workload.name + "` |";
  for (const int cores : {8, 64}) {
    subgrad::set_num_threads(cores);
    double best = alone * cores;
    for (int run = 0; run < 3; ++run) {
      tally = {};
      const double seconds = side->seconds(pass, 1);
      best = std::min(best, seconds - tally.shared + tally.longest);
    }
    char cells[64];
    std::snprintf(cells, sizeof(cells), " %.0f | %.1f |", tally.shared > 0 ? tally.shares / tally.shared : 1,
                  alone / best);
    row += cells;
  }
  return row + '\n';
}

}  // namespace bench
