#pragma once

#include <subgrad/core/base/error.hpp>
#include <subgrad/train/data/data_loader.hpp>

#include <cstdint>
#include <functional>
#include <memory>

namespace subgrad {
namespace detail {

class Transport;

}  // namespace detail

/// Ranks that disagree on a call, a rank that does not arrive in time, or a failure of MPI itself.
class MpiError : public Error {
 public:
  using Error::Error;
};

namespace mpi {

/// A cheap handle to the processes that work together. Whatever takes one is collective: every rank calls it, in the
/// same order, on the thread that called `run`.
class Group {
 public:
  explicit Group(std::shared_ptr<detail::Transport> transport) : transport_(std::move(transport)) {}

  // These four are not collective.
  int rank() const;
  int size() const;
  bool is_root() const { return rank() == 0; }
  /// For `LoaderOptions`.
  Shard shard() const { return {rank(), size()}; }

  /// Returns once every rank has called it.
  void barrier() const;
  /// The total of a metric over the ranks.
  double sum(double value) const;
  /// Its weighted mean. A value of weight 0 is left out, even if it is NaN, as the mean of an empty batch is.
  double mean(double value, double weight = 1) const;

 private:
  friend class detail::Transport;

  std::shared_ptr<detail::Transport> transport_;
};

struct RunOptions {
  /// Discards the standard output of every rank but 0. Standard error stays.
  bool print_from_root = false;
  /// Lowers `num_threads()` to this rank's share of its cores, unless the environment or OpenMP has been given a count.
  bool share_cores = true;
  /// How long a rank waits for the others before it throws an `MpiError`. It may be infinite.
  double timeout_seconds = 1800;
  /// Larger tensors go in pieces. It is from 8 to 2^31 - 1, since MPI counts in 32 bits.
  int64_t max_message_bytes = int64_t{1} << 30;
};

/// Calls `body` with all the processes of the job: a group of one without a launcher. Unless MPI is running already, it
/// is started first and ended afterwards, which a process can do only once.
/// Inside it, `Device("cuda")` and `Device("opencl")` are this rank's own: the ranks of a machine take its GPUs in
/// turn. An exception from `body` is printed with its rank, and aborts the job; in a group of one it is passed on
/// instead.
void run(const std::function<void(const Group&)>& body, const RunOptions& options = {});

}  // namespace mpi
}  // namespace subgrad
