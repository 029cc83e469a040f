#include <subgrad/core/tensor_access.hpp>
#include <subgrad/train/mpi/mpi_transport.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace subgrad::detail {
namespace {

int ask(int (*question)(MPI_Comm, int*), MPI_Comm communicator) {
  int answer = 0;
  check_mpi(question(communicator, &answer));
  return answer;
}

MPI_Datatype type_of(const Tensor& x) {
  if (is_floating(x.dtype())) return x.dtype() == DType::float32 ? MPI_FLOAT : MPI_DOUBLE;
  return x.dtype() == DType::int32 ? MPI_INT32_T : MPI_INT64_T;
}

int64_t byte_count(const Tensor& x) { return x.numel() * item_size(x.dtype()); }

/// MPI_MIN and MPI_MAX promise nothing for NaNs and signed zeros. This gives the same bits in any order.
template <Combine how, class T>
void keep_extremes(const T* others, T* kept, int count) {
  for (int i = 0; i < count; ++i) {
    const T a = others[i];
    const T b = kept[i];
    const bool below = a < b || (a == b && std::signbit(a));
    kept[i] = std::isunordered(a, b) ? std::numeric_limits<T>::quiet_NaN() : below == (how == Combine::min) ? a : b;
  }
}

template <Combine how>
void float_extreme(void* others, void* kept, int* count, MPI_Datatype* type) {
  if (*type == MPI_FLOAT) return keep_extremes<how>(static_cast<float*>(others), static_cast<float*>(kept), *count);
  keep_extremes<how>(static_cast<double*>(others), static_cast<double*>(kept), *count);
}

std::vector<int> scaled(const std::vector<int64_t>& counts, int64_t factor) {
  std::vector<int> result(counts.size());
  std::ranges::transform(counts, result.begin(), [&](int64_t count) { return static_cast<int>(count * factor); });
  return result;
}

bool are_done(std::vector<MPI_Request>& requests) {
  int done = 0;
  check_mpi(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE));
  return done != 0;
}

}  // namespace

void check_mpi(int code) {
  if (code == MPI_SUCCESS) return;
  char words[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(code, words, &length);
  fail<MpiError>("MPI reports: ", std::string(words, length));
}

MpiTransport::MpiTransport(MPI_Comm communicator, const mpi::RunOptions& options)
    : Transport(ask(MPI_Comm_rank, communicator), ask(MPI_Comm_size, communicator)),
      timeout_seconds_(options.timeout_seconds),
      max_message_bytes_(options.max_message_bytes) {
  check_mpi(MPI_Comm_dup(communicator, &ranks_));
  check_mpi(MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN));
  check_mpi(MPI_Comm_dup(ranks_, &background_));
  check_mpi(MPI_Comm_split(ranks_, 0, size() - rank(), &reversed_));
  check_mpi(MPI_Op_create(float_extreme<Combine::min>, 1, &float_min_));
  check_mpi(MPI_Op_create(float_extreme<Combine::max>, 1, &float_max_));
  // One limit for all, or their pieces would not match.
  check_mpi(MPI_Allreduce(&options.max_message_bytes, &max_message_bytes_, 1, MPI_INT64_T, MPI_MIN, ranks_));
}

void MpiTransport::release() {
  close(run_has_ended);
  for (MPI_Comm* communicator : {&ranks_, &reversed_, &background_}) MPI_Comm_free(communicator);
  for (MPI_Op* op : {&float_min_, &float_max_}) MPI_Op_free(op);
}

template <class Send>
void MpiTransport::in_pieces(int64_t count, DType dtype, Send send) const {
  const int64_t piece = max_message_bytes_ / item_size(dtype);
  for (int64_t start = 0; start < count; start += piece) {
    check_mpi(send(start * item_size(dtype), static_cast<int>(std::min(piece, count - start))));
  }
}

Tensor MpiTransport::combine_on_host(const Tensor& x, Combine how) {
  const bool floating = is_floating(x.dtype());
  MPI_Op op = MPI_SUM;
  if (how == Combine::min) op = floating ? float_min_ : MPI_MIN;
  if (how == Combine::max) op = floating ? float_max_ : MPI_MAX;
  Tensor y = uninitialized(x.shape(), x.dtype());
  in_pieces(x.numel(), x.dtype(), [&](int64_t at, int count) {
    return MPI_Allreduce(host_bytes(x) + at, host_bytes(y) + at, count, type_of(x), op, ranks_);
  });
  return y;
}

void MpiTransport::broadcast_bytes(std::byte* data, int64_t bytes, int root) const {
  in_pieces(bytes, DType::uint8,
            [&](int64_t at, int count) { return MPI_Bcast(data + at, count, MPI_BYTE, root, ranks_); });
}

Tensor MpiTransport::broadcast_on_host(const Tensor& x, int root) {
  Tensor y = rank() == root ? copy_of(x, x.dtype()) : uninitialized(x.shape(), x.dtype());
  broadcast_bytes(host_bytes(y), byte_count(y), root);
  return y;
}

Tensor MpiTransport::gather_on_host(const Tensor& x, const std::vector<int64_t>& counts) {
  const int64_t item = item_size(x.dtype());
  Tensor y = uninitialized({std::reduce(counts.begin(), counts.end())}, x.dtype());
  std::vector<int64_t> starts(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), int64_t{0});
  if (y.numel() > 0 && byte_count(y) <= max_message_bytes_) {
    check_mpi(MPI_Allgatherv(host_bytes(x), static_cast<int>(byte_count(x)), MPI_BYTE, host_bytes(y),
                             scaled(counts, item).data(), scaled(starts, item).data(), MPI_BYTE, ranks_));
    return y;
  }
  // The offsets of one call are 32 bits too, so the ranks take turns.
  std::copy_n(host_bytes(x), byte_count(x), host_bytes(y) + starts[rank()] * item);
  for (int from = 0; from < size(); ++from) {
    broadcast_bytes(host_bytes(y) + starts[from] * item, counts[from] * item, from);
  }
  return y;
}

Tensor MpiTransport::scatter_sum_on_host(const Tensor& x, const std::vector<int64_t>& counts) {
  Tensor y = uninitialized({counts[rank()]}, x.dtype());
  if (x.numel() > 0 && byte_count(x) <= max_message_bytes_) {
    check_mpi(MPI_Reduce_scatter(host_bytes(x), host_bytes(y), scaled(counts, 1).data(), type_of(x), MPI_SUM, ranks_));
    return y;
  }
  const std::byte* part = host_bytes(x);
  for (int to = 0; to < size(); ++to) {
    in_pieces(counts[to], x.dtype(), [&](int64_t at, int count) {
      return MPI_Reduce(part + at, to == rank() ? host_bytes(y) + at : nullptr, count, type_of(x), MPI_SUM, to, ranks_);
    });
    part += counts[to] * item_size(x.dtype());
  }
  return y;
}

Tensor MpiTransport::sum_before_on_host(const Tensor& x, bool reverse) {
  Tensor y = uninitialized(x.shape(), x.dtype());
  in_pieces(x.numel(), x.dtype(), [&](int64_t at, int count) {
    return MPI_Exscan(host_bytes(x) + at, host_bytes(y) + at, count, type_of(x), MPI_SUM, reverse ? reversed_ : ranks_);
  });
  // MPI leaves the first rank's result undefined.
  return rank() == (reverse ? size() - 1 : 0) ? filled(x.shape(), 0, x.dtype()) : y;
}

Tensor MpiTransport::start_sum_on_host(const Tensor& x) {
  Tensor y = uninitialized(x.shape(), x.dtype());
  sum_buffers_.insert(sum_buffers_.end(), {x, y});
  in_pieces(x.numel(), x.dtype(), [&](int64_t at, int count) {
    return MPI_Iallreduce(host_bytes(x) + at, host_bytes(y) + at, count, type_of(x), MPI_SUM, background_,
                          &sums_.emplace_back(MPI_REQUEST_NULL));
  });
  return y;
}

void MpiTransport::advance_sums() {
  if (sums_.empty() || !are_done(sums_)) return;
  sums_.clear();
  sum_buffers_.clear();
}

void MpiTransport::finish_sums() {
  wait(sums_, "the sum of the gradients");
  sums_.clear();
  sum_buffers_.clear();
}

bool MpiTransport::all_have(uint64_t digest, const std::string& call) {
  // The largest of the complements gives the smallest digest.
  own_digest_[0] = static_cast<int64_t>(digest);
  own_digest_[1] = ~own_digest_[0];
  std::vector<MPI_Request> request{MPI_REQUEST_NULL};
  check_mpi(MPI_Iallreduce(own_digest_, largest_digest_, 2, MPI_INT64_T, MPI_MAX, ranks_, request.data()));
  wait(request, call);
  return largest_digest_[0] == ~largest_digest_[1];
}

void MpiTransport::wait(std::vector<MPI_Request>& requests, const std::string& call) {
  constexpr double usual_wait_seconds = 0.01;  // within which it spends no time on listening
  const double start = MPI_Wtime();
  std::vector<bool> present(size());
  while (!are_done(requests)) {
    const double waited = MPI_Wtime() - start;
    if (waited > usual_wait_seconds) listen(present);
    if (waited < timeout_seconds_) continue;
    close("an earlier call timed out");
    const std::vector<int> late = late_ranks(std::move(present));
    throw MpiError(text(call, ": some other rank did not arrive within timeout_seconds, which is ", timeout_seconds_,
                        late.empty() ? "; all have arrived since" : "; no answer came from " + named_ranks(late)));
  }
}

// Tags up to 32767 work in every MPI.
int MpiTransport::tag_of(RollCall message) const {
  return static_cast<int>(agreements() % 16384) * 2 + static_cast<int>(message);
}

void MpiTransport::send(RollCall message, int to) const {
  // A stuck rank may never receive it, so nothing waits for it to go.
  std::vector<MPI_Request> request{MPI_REQUEST_NULL};
  check_mpi(MPI_Isend(nullptr, 0, MPI_BYTE, to, tag_of(message), ranks_, request.data()));
  check_mpi(MPI_Request_free(request.data()));
}

void MpiTransport::listen(std::vector<bool>& present) const {
  for (const RollCall message : {RollCall::question, RollCall::answer}) {
    int has_come = 0;
    MPI_Status status{};
    check_mpi(MPI_Iprobe(MPI_ANY_SOURCE, tag_of(message), ranks_, &has_come, &status));
    if (has_come == 0) continue;
    check_mpi(MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, ranks_, MPI_STATUS_IGNORE));
    present[status.MPI_SOURCE] = true;
    if (message == RollCall::question) send(RollCall::answer, status.MPI_SOURCE);
  }
}

std::vector<int> MpiTransport::late_ranks(std::vector<bool> present) const {
  constexpr double answer_seconds = 2;
  present[rank()] = true;
  for (int other = 0; other < size(); ++other) {
    if (other != rank()) send(RollCall::question, other);
  }
  const double deadline = MPI_Wtime() + answer_seconds;
  while (MPI_Wtime() < deadline) listen(present);
  std::vector<int> late;
  for (int other = 0; other < size(); ++other) {
    if (!present[other]) late.push_back(other);
  }
  return late;
}

}  // namespace subgrad::detail
