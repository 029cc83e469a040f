// The start and the end of a job.

#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/train/mpi/communicator.hpp>
#include <subgrad/train/mpi/mpi_threads.hpp>
#include <subgrad/train/mpi/mpi_transport.hpp>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <optional>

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

void flush_output() {
  std::cout.flush();
  std::fflush(stdout);
}

int rank_on_machine(MPI_Comm communicator) {
  MPI_Comm machine = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  int rank = 0;
  check_mpi(MPI_Comm_rank(machine, &rank));
  check_mpi(MPI_Comm_free(&machine));
  return rank;
}

/// The threads, the device and the output of this process, for the length of a run.
class ProcessSettings {
 public:
  ProcessSettings(MPI_Comm communicator, int rank, const mpi::RunOptions& options)
      : local_rank_(local_rank.exchange(rank_on_machine(communicator))) {
    if (const int count = threads_for_run(communicator, options); count != num_threads())
      threads_ = exchange_thread_count(count);
    if (!options.print_from_root || rank == 0) return;
    const Descriptor nowhere = Descriptor::null_device();
    if (!nowhere) fail<IoError>("mpi::run: the null device cannot be opened: ", last_system_error());
    flush_output();
    output_ = Descriptor::duplicate(Descriptor::standard_output);
    nowhere.copy_to(Descriptor::standard_output);
  }
  ProcessSettings(const ProcessSettings&) = delete;
  ~ProcessSettings() {
    local_rank = local_rank_;
    if (threads_) exchange_thread_count(*threads_);
    if (!output_) return;
    flush_output();
    output_.copy_to(Descriptor::standard_output);
  }

 private:
  int local_rank_;  // from before the run
  /// What `set_num_threads` had set, if the run has put another count in its place.
  std::optional<int> threads_;
  Descriptor output_;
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
  check_calling_thread();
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
