// The start and the end of a job.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/train/mpi/communicator.hpp>
#include <subgrad/train/mpi/mpi_transport.hpp>

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iostream>

namespace subgrad {

using namespace detail;

namespace {

bool holds(int (*question)(int*)) {
  int answer = 0;
  check_mpi(question(&answer));
  return answer != 0;
}

/// Starts and ends MPI, unless it runs already.
class Startup {
 public:
  Startup() : owns_(!holds(MPI_Initialized)) {
    if (holds(MPI_Finalized)) fail<MpiError>("mpi::run: MPI has ended, and cannot start again; do all in one run");
    int provided = 0;
    if (owns_) check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
  }
  Startup(const Startup&) = delete;
  ~Startup() {
    if (owns_) MPI_Finalize();
  }

 private:
  bool owns_;
};

/// 1 for each core that this process may run on.
std::vector<int> usable_cores() {
#ifdef __linux__
  cpu_set_t set;
  std::vector<int> usable(CPU_SETSIZE);
  if (sched_getaffinity(0, sizeof set, &set) != 0) return std::vector<int>(usable.size(), 1);
  for (size_t core = 0; core < usable.size(); ++core) usable[core] = CPU_ISSET(core, &set) ? 1 : 0;
  return usable;
#else
  return std::vector<int>(std::thread::hardware_concurrency(), 1);
#endif
}

/// Each core is divided among the ranks that may run on it, which is right however the launcher has bound them.
int share_of_cores(MPI_Comm communicator) {
  const std::vector<int> usable = usable_cores();
  std::vector<int> users(usable.size());
  MPI_Comm machine = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  check_mpi(MPI_Allreduce(usable.data(), users.data(), static_cast<int>(users.size()), MPI_INT, MPI_SUM, machine));
  check_mpi(MPI_Comm_free(&machine));
  double share = 1e-6;  // so that six thirds are not rounded down to one
  for (size_t core = 0; core < usable.size(); ++core) share += usable[core] != 0 ? 1.0 / users[core] : 0;
  return std::max(1, static_cast<int>(share));
}

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

void flush_output() {
  std::cout.flush();
  std::fflush(stdout);
}

/// The threads and the output of this process, for the length of a run.
class ProcessSettings {
 public:
  ProcessSettings(MPI_Comm communicator, int rank, const mpi::RunOptions& options) {
    const int share = share_of_cores(communicator);
    if (options.share_cores && !is_set("SUBGRAD_NUM_THREADS") && !is_set("OMP_NUM_THREADS")) {
      set_num_threads(std::min(threads_, share));
    }
    if (!options.print_from_root || rank == 0) return;
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere < 0) fail<IoError>("mpi::run: /dev/null cannot be opened");
    flush_output();
    output_ = dup(STDOUT_FILENO);
    dup2(nowhere, STDOUT_FILENO);
    close(nowhere);
  }
  ProcessSettings(const ProcessSettings&) = delete;
  ~ProcessSettings() {
    set_num_threads(threads_);
    if (output_ < 0) return;
    flush_output();
    dup2(output_, STDOUT_FILENO);
    close(output_);
  }

 private:
  int threads_ = num_threads();
  int output_ = -1;
};

/// Call it while an exception is being handled.
[[noreturn]] void abort_job(const Transport& transport, MPI_Comm communicator) {
  std::string cause = "an exception that is not a std::exception";
  try {
    throw;
  } catch (const std::exception& error) {
    cause = error.what();
  } catch (...) {
  }
  char machine[MPI_MAX_PROCESSOR_NAME] = {};
  int length = 0;
  MPI_Get_processor_name(machine, &length);
  flush_output();
  std::fprintf(stderr, "subgrad: rank %d of %d, on %s, ends the job: %s\n", transport.rank(), transport.size(), machine,
               cause.c_str());
  MPI_Abort(communicator, EXIT_FAILURE);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

void mpi::run(MPI_Comm communicator, const std::function<void(const Group&)>& body, const RunOptions& options) {
  const Startup startup;
  if (communicator == MPI_COMM_NULL) fail<ValueError>("mpi::run: the communicator is MPI_COMM_NULL");
  int joins_two_groups = 0;
  check_mpi(MPI_Comm_test_inter(communicator, &joins_two_groups));
  if (joins_two_groups != 0) fail<ValueError>("mpi::run: an intercommunicator is not one group; merge it first");

  const auto transport = std::make_shared<MpiTransport>(communicator, options);
  try {
    check_options(options);
    const ProcessSettings settings(communicator, transport->rank(), options);
    body(Group(transport));
    // A rank that returns early would leave the others waiting.
    transport->agree("the end of mpi::run");
  } catch (...) {
    if (transport->size() > 1) abort_job(*transport, communicator);
    transport->release();
    throw;
  }
  transport->release();
}

void mpi::run(const std::function<void(const Group&)>& body, const RunOptions& options) {
  run(MPI_COMM_WORLD, body, options);
}

}  // namespace subgrad
