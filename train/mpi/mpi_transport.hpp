#pragma once

#include <subgrad/train/mpi/transport.hpp>

#include <mpi.h>

namespace subgrad::detail {

/// Throws an `MpiError` unless `code` is MPI_SUCCESS.
void check_mpi(int code);

class MpiTransport final : public Transport {
 public:
  MpiTransport(MPI_Comm communicator, const mpi::RunOptions& options);
  /// Gives MPI its handles back. No destructor can, since a tape may keep the transport for longer than MPI runs.
  void release();

  Tensor combine_on_host(const Tensor& x, Combine how) override;
  Tensor broadcast_on_host(const Tensor& x, int root) override;
  Tensor gather_on_host(const Tensor& x, const std::vector<int64_t>& counts) override;
  Tensor scatter_sum_on_host(const Tensor& x, const std::vector<int64_t>& counts) override;
  Tensor sum_before_on_host(const Tensor& x, bool reverse) override;

  Tensor start_sum_on_host(const Tensor& x) override;
  void advance_sums() override;
  void finish_sums() override;

 private:
  bool all_have(uint64_t digest, const std::string& call) override;

  /// Calls `send(byte offset, elements)` for each piece of `count` elements of `dtype`.
  template <class Send>
  void in_pieces(int64_t count, DType dtype, Send send) const;
  void broadcast_bytes(std::byte* data, int64_t bytes, int root) const;
  void wait(std::vector<MPI_Request>& requests, const std::string& call);

  // A rank that times out calls the roll. The ranks that wait at the same call answer, and the others are late.
  enum class RollCall : uint8_t { question, answer };
  int tag_of(RollCall message) const;
  void send(RollCall message, int to) const;
  /// Answers the questions that have come, and notes who was heard from.
  void listen(std::vector<bool>& present) const;
  std::vector<int> late_ranks(std::vector<bool> present) const;

  double timeout_seconds_;
  int64_t max_message_bytes_;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  MPI_Comm reversed_ = MPI_COMM_NULL;
  // The ranks start these sums at different points among their other calls, so they have a communicator of their own.
  MPI_Comm background_ = MPI_COMM_NULL;
  MPI_Op float_min_ = MPI_OP_NULL;
  MPI_Op float_max_ = MPI_OP_NULL;

  // What a running request uses is held here, so that an exception cannot free it under MPI.
  std::vector<MPI_Request> sums_;
  std::vector<Tensor> sum_buffers_;
  int64_t own_digest_[2] = {};
  int64_t largest_digest_[2] = {};
};

}  // namespace subgrad::detail
