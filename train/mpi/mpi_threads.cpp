// How many threads a rank may use: what MPI allows, and its share of the cores.

#include <subgrad/core/base/system/machine.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/train/mpi/mpi_threads.hpp>
#include <subgrad/train/mpi/mpi_transport.hpp>

#include <algorithm>
#include <cstdio>
#include <set>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace subgrad::detail {
namespace {

int thread_level() {
  int level = MPI_THREAD_SINGLE;
  check_mpi(MPI_Query_thread(&level));
  return level;
}

/// The cores of OpenMP's places, of which there are none unless it binds its threads.
std::set<int> cores_of_places() {
  std::set<int> cores;
#ifdef _OPENMP
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> members(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, members.data());
    cores.insert(members.begin(), members.end());
  }
#endif
  return cores;
}

/// The cores that the threads of this process may run on. There is at least one.
std::set<int> usable_cores() {
  // With places, OpenMP has bound this thread to the first one, so its own mask says nothing of the others.
  std::set<int> cores = cores_of_places();
  if (cores.empty()) cores = affinity();
  if (cores.empty()) {
    for (int core = 0; core < available_cores(); ++core) cores.insert(core);
  }
  return cores;
}

/// Each core is divided among the ranks that may run on it, which is right however the launcher has bound them.
int share_of_cores(MPI_Comm communicator) {
  const std::set<int> cores = usable_cores();
  MPI_Comm machine = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  int count = *cores.rbegin() + 1;
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_MAX, machine));
  std::vector<int> users(count);
  for (const int core : cores) users[core] = 1;
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, users.data(), count, MPI_INT, MPI_SUM, machine));
  check_mpi(MPI_Comm_free(&machine));
  // A CPU quota pays for only a part of each core.
  const double paid = std::min(1.0, available_cores() / static_cast<double>(cores.size()));
  double share = 1e-6;  // so that six thirds are not rounded down to one
  for (const int core : cores) share += paid / users[core];
  return std::max(1, static_cast<int>(share));
}

}  // namespace

void check_calling_thread() {
  int is_main = 0;
  check_mpi(MPI_Is_thread_main(&is_main));
  if (is_main != 0 || thread_level() >= MPI_THREAD_SERIALIZED) return;
  fail<MpiError>(
      "mpi::run: MPI takes calls only from the thread that started it; call run there, or ask "
      "MPI_Init_thread for MPI_THREAD_SERIALIZED");
}

int threads_for_run(MPI_Comm communicator, const mpi::RunOptions& options) {
  const int share = share_of_cores(communicator);
  const int wanted = options.share_cores && !thread_count_is_imposed() ? std::min(num_threads(), share) : num_threads();
  if (wanted == 1 || thread_level() >= MPI_THREAD_FUNNELED) return wanted;
  std::fprintf(stderr,
               "subgrad: MPI provides only MPI_THREAD_SINGLE, so ops use one thread in place of %d. They need "
               "MPI_THREAD_FUNNELED, which MPI_Init_thread asks for.\n",
               wanted);
  return 1;
}

}  // namespace subgrad::detail
