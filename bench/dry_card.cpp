#include <subgrad/core/kernels/gpu/program.hpp>

#include <algorithm>
#include <deque>

#include "dry_card.hpp"

namespace bench {
namespace {

using namespace subgrad::detail::kernels::gpu;
using subgrad::item_size;
using subgrad::detail::kernels::Array;

class DryConvolver final : public Convolver {
 public:
  explicit DryConvolver(DryCard& card) : card_(card) {}

  bool is_usable() override { return true; }
  std::optional<int64_t> workspace_bytes(const ConvolutionProblem& problem) override {
    return problem.may_drift() ? std::nullopt : std::optional<int64_t>(0);
  }
  void run(const ConvolutionProblem& /*problem*/, const std::array<Array, 3>& arrays,
           const Array& /*workspace*/) override {
    card_.queue.push_back({"cuDNN", bytes_of(arrays[0]) + bytes_of(arrays[1]) + bytes_of(arrays[2])});
  }

 private:
  DryCard& card_;
};

class DryDriver final : public Driver {
 public:
  explicit DryDriver(DryCard& card) : card_(card) {
    properties = compiler_->properties;
    convolver = std::make_unique<DryConvolver>(card);
  }

  uint64_t allocate(int64_t bytes) override { return compiler_->allocate(bytes); }
  void free(uint64_t /*handle*/) noexcept override {}
  void upload(uint64_t /*handle*/, int64_t /*offset*/, const std::byte* /*from*/, int64_t /*bytes*/) override {
    ++card_.uploads;
  }
  void download(std::byte* to, uint64_t handle, int64_t offset, int64_t bytes) override {
    compiler_->download(to, handle, offset, bytes);
    finish();
  }
  void finish() override { ++card_.waits; }
  std::pair<void*, void*> native_queue() override { return {}; }

  std::string prelude() const override { return compiler_->prelude(); }
  std::string compile(const std::string& source) override { return compiler_->compile(source); }
  void* load(const std::string& binary, const std::string& /*name*/) override { return &cubins_.emplace_back(binary); }
  void launch(Launch& launch) override {
    card_.queue.push_back({launch.name, launch.bytes, launch.groups, static_cast<const std::string*>(launch.kernel)});
  }
  bool gemm(const Gemm& g) override {
    const auto elements = [&](const GemmMatrix& matrix, int64_t each) {
      return each * (matrix.batch_stride != 0 ? g.batches : 1);
    };
    card_.queue.push_back({"cuBLAS", (elements(g.a, g.m * g.k) + elements(g.b, g.k * g.n)) * item_size(g.dtype) +
                                         elements(g.c, g.m * g.n) * item_size(g.result)});
    return true;
  }

 private:
  DryCard& card_;
  std::unique_ptr<Driver> compiler_ = cuda_compiling_driver();
  std::deque<std::string> cubins_;
};

}  // namespace

DryCard::DryCard() : device(new_device("cuda", std::make_unique<DryDriver>(*this))) {}

}  // namespace bench
