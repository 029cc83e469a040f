#pragma once

// Training on many processes. Link subgrad::mpi, from find_package(subgrad COMPONENTS mpi).

#include <subgrad/subgrad.hpp>
#include <subgrad/train/mpi/collectives.hpp>
#include <subgrad/train/mpi/data_parallel.hpp>
#include <subgrad/train/mpi/group.hpp>
#include <subgrad/train/mpi/sharded.hpp>

#ifndef SUBGRAD_WITHOUT_MPI
#include <subgrad/train/mpi/communicator.hpp>
#endif
