#pragma once

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor.hpp>
#include <subgrad/train/mpi/group.hpp>

#include <memory>
#include <string>
#include <thread>
#include <vector>

namespace subgrad::detail {

enum class Combine : uint8_t { sum, min, max };

/// Moves elements between ranks: to the collectives what kernels are to ops. Tensors are contiguous, and results are
/// new and untracked. What is combined has a compute dtype. A transfer trusts that the ranks have agreed on it.
/// A tensor on a device is staged through the host, and its result goes back there.
class Transport {
 public:
  Transport(int rank, int size) : rank_(rank), size_(size) {}
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  static const std::shared_ptr<Transport>& of(const mpi::Group& group) { return group.transport_; }

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Waits until all ranks are here. If they describe different calls, all throw an `MpiError` that quotes each.
  template <class... Parts>
  void agree(const Parts&... call) {
    agree_on(text(call...));
  }
  /// How often they have agreed, which is the same on every rank.
  int64_t agreements() const { return agreements_; }
  /// From now on `agree` throws an `MpiError` with this reason.
  void close(const char* reason) { closed_because_ = reason; }

  /// A NaN wins `min` and `max`, and -0 is below +0.
  Tensor combine(const Tensor& x, Combine how);
  Tensor broadcast(const Tensor& x, int root);
  /// Joins the ranks' elements, of which each has its entry of `counts`, into a vector.
  Tensor gather(const Tensor& x, const std::vector<int64_t>& counts);
  /// This rank's piece of the sum, as a vector.
  Tensor scatter_sum(const Tensor& x, const std::vector<int64_t>& counts);
  /// The sum over the lower ranks, or with `reverse` over the higher ones.
  Tensor sum_before(const Tensor& x, bool reverse);

  /// Starts a sum, whose result is on the host and may be read after `finish_sums`. Such sums need to be in order only
  /// among themselves.
  Tensor start_sum(const Tensor& x);
  /// Gives MPI a moment to move them on.
  virtual void advance_sums() = 0;
  virtual void finish_sums() = 0;

  /// Each rank's `value`.
  std::vector<int64_t> gather_number(int64_t value);
  /// The `words` of `root`, which may be any bytes.
  std::string broadcast_text(const std::string& words, int root);
  /// For a message: a line for each distinct text that is not empty, with the ranks that have it.
  std::string lines_by_rank(const std::string& words);

 private:
  // The same for tensors on the host, which is the current device.
  virtual Tensor combine_on_host(const Tensor& x, Combine how) = 0;
  virtual Tensor broadcast_on_host(const Tensor& x, int root) = 0;
  virtual Tensor gather_on_host(const Tensor& x, const std::vector<int64_t>& counts) = 0;
  virtual Tensor scatter_sum_on_host(const Tensor& x, const std::vector<int64_t>& counts) = 0;
  virtual Tensor sum_before_on_host(const Tensor& x, bool reverse) = 0;
  virtual Tensor start_sum_on_host(const Tensor& x) = 0;

  /// Whether every rank has this digest. It waits no longer than the timeout, and then blames `call`.
  virtual bool all_have(uint64_t digest, const std::string& call) = 0;

  void agree_on(const std::string& call);
  std::vector<std::string> gather_text(const std::string& words);

  int rank_;
  int size_;
  int64_t agreements_ = 0;
  const char* closed_because_ = nullptr;
  std::thread::id thread_ = std::this_thread::get_id();
};

/// "a, b, c and 5 more": a list of any length, for a message.
std::string first_few(const std::vector<std::string>& items);
/// "rank 2", or "ranks 0, 1".
std::string named_ranks(const std::vector<int>& ranks);

void check_options(const mpi::RunOptions& options);

inline constexpr const char* run_has_ended = "the mpi::run that made this group has ended";

}  // namespace subgrad::detail
