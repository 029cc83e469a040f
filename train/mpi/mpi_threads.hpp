#pragma once

#include <subgrad/train/mpi/group.hpp>

#include <mpi.h>

namespace subgrad::detail {

/// Throws an `MpiError` if the thread level of MPI forbids this thread to call it.
void check_calling_thread();

/// The threads that ops may use during a run. It is collective.
int threads_for_run(MPI_Comm communicator, const mpi::RunOptions& options);

}  // namespace subgrad::detail
