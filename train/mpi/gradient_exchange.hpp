#pragma once

#include <subgrad/autograd/hooks.hpp>
#include <subgrad/train/mpi/transport.hpp>

#include <vector>

namespace subgrad::detail {

/// Averages the gradients of one sweep over the ranks, while it runs. Make it before the sweep, and call `finish`
/// after.
class GradientExchange {
 public:
  /// The variables are in the order in which their gradients are expected.
  GradientExchange(Transport& transport, const std::vector<Tensor>& variables, int64_t bucket_bytes);
  GradientExchange(const GradientExchange&) = delete;
  ~GradientExchange();

  /// Sends what is left, with zeros for what is missing, and sets each gradient that any rank has to the mean.
  /// Returns the sum of the ranks' `number`, a scalar that travels along. It is float64, and on the host.
  Tensor finish(const Tensor& number);

 private:
  struct Bucket {
    DType dtype;
    Device device;
    std::vector<size_t> members = {};
    int64_t elements = 0;
    size_t awaited = 0;
    Tensor sum = {};
  };
  struct Member {
    Tensor variable;
    size_t bucket;
    int64_t offset;
    bool arrived = false;
  };

  void arrive(Member& member);
  void send(Bucket& bucket);

  Transport& transport_;
  std::vector<Member> members_;
  std::vector<Bucket> buckets_;
  size_t sent_ = 0;
  bool finished_ = false;
  std::vector<HookHandle> hooks_;
};

}  // namespace subgrad::detail
