#pragma once

#include <subgrad/train/mpi/group.hpp>

#include <mpi.h>

namespace subgrad::mpi {

/// `run` on the processes of your own intracommunicator. The group uses copies of it, so your messages are safe.
void run(MPI_Comm communicator, const std::function<void(const Group&)>& body, const RunOptions& options = {});

}  // namespace subgrad::mpi
