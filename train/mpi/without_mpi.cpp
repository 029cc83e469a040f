// In place of the files that call MPI, this lets the same program build where there is none. Its group is of one.

#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/train/mpi/transport.hpp>

namespace subgrad {

using namespace detail;

namespace {

class LoneTransport final : public Transport {
 public:
  LoneTransport() : Transport(0, 1) {}

  Tensor combine_on_host(const Tensor& x, Combine /*how*/) override { return copy_of(x, x.dtype()); }
  Tensor broadcast_on_host(const Tensor& x, int /*root*/) override { return copy_of(x, x.dtype()); }
  Tensor gather_on_host(const Tensor& x, const std::vector<int64_t>& counts) override {
    return reshape(copy_of(x, x.dtype()), counts);
  }
  Tensor scatter_sum_on_host(const Tensor& x, const std::vector<int64_t>& counts) override { return gather(x, counts); }
  Tensor sum_before_on_host(const Tensor& x, bool /*reverse*/) override { return filled(x.shape(), 0, x.dtype()); }

  Tensor start_sum_on_host(const Tensor& x) override { return combine(x, Combine::sum); }
  void advance_sums() override {}
  void finish_sums() override {}

 private:
  bool all_have(uint64_t /*digest*/, const std::string& /*call*/) override { return true; }
};

}  // namespace

void mpi::run(const std::function<void(const Group&)>& body, const RunOptions& options) {
  check_options(options);
  body(Group(std::make_shared<LoneTransport>()));
}

}  // namespace subgrad
