#include <subgrad/core/kernels/gpu/driver.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::gpu {
namespace {

class CompilingDriver final : public Driver {
 public:
  CompilingDriver(std::string prelude, Compile compile) : prelude_(std::move(prelude)), compile_(std::move(compile)) {}

  uint64_t allocate(int64_t /*bytes*/) override { return 256; }  // aligned as a card's memory is
  void free(uint64_t /*handle*/) noexcept override {}
  void upload(uint64_t /*handle*/, int64_t /*offset*/, const std::byte* /*from*/, int64_t /*bytes*/) override {}
  void download(std::byte* to, uint64_t /*handle*/, int64_t /*offset*/, int64_t bytes) override {
    std::fill_n(to, bytes, std::byte{});
  }
  void finish() override {}
  std::pair<void*, void*> native_queue() override { return {}; }

  std::string prelude() const override { return prelude_; }
  std::string compile(const std::string& source) override { return compile_(source); }
  void* load(const std::string& /*binary*/, const std::string& /*name*/) override { return this; }
  void launch(Launch& /*launch*/) override {}
  /// So the kernel that stands in for a missing library is compiled too.
  bool gemm(const Gemm& /*gemm*/) override { return false; }

 private:
  std::string prelude_;
  Compile compile_;
};

}  // namespace

std::unique_ptr<Driver> compiling_driver(Driver::Properties properties, std::string prelude, Compile compile) {
  auto driver = std::make_unique<CompilingDriver>(std::move(prelude), std::move(compile));
  driver->properties = std::move(properties);
  return driver;
}

}  // namespace subgrad::detail::kernels::gpu
