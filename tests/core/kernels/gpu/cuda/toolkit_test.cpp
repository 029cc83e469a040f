// What can be shown of the CUDA driver with the toolkit alone, and no card.

#include <subgrad/core/kernels/gpu/cuda/cudnn.hpp>
#include <subgrad/core/kernels/gpu/cuda/libraries.hpp>
#include <subgrad/core/kernels/gpu/driver.hpp>
#include <subgrad/core/kernels/gpu/kernel_cache.hpp>

#include <set>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

using namespace detail::kernels::gpu;

std::string for_cuda(const std::string& source) { return std::string(source_file("cuda")) + source; }

/// The other device tests have left in the cache the source of each kernel that they ran.
void compile_every_cached_kernel(int capability) {
  const NvrtcApi nvrtc;
  std::set<std::string> sources;
  for (const auto& file : std::filesystem::directory_iterator(kernel_cache_folder()))
    sources.insert(read_cached_kernel(file).value().source);
  REQUIRE(sources.size() > 100);
  for (const std::string& source : sources) {
    INFO(source.substr(0, source.find("\n//")));
    CHECK(compile_for_cuda(nvrtc, for_cuda(source), capability).starts_with("\177ELF"));
  }
}

TEST_CASE("every kernel that ran compiles for sm_75", "[sm_75]") { compile_every_cached_kernel(75); }
TEST_CASE("every kernel that ran compiles for sm_90", "[sm_90]") { compile_every_cached_kernel(90); }

TEST_CASE("each symbol that the driver loads is in the toolkit's libraries", "[symbols]") {
  const SharedLibrary stub(SUBGRAD_CUDA_STUB, "the toolkit has it");
  CHECK_NOTHROW(CudaApi{stub});
  CHECK_NOTHROW(NvrtcApi{});
  CHECK_NOTHROW(CublasApi{});
  CHECK_NOTHROW(CublasLtApi{});
#ifdef SUBGRAD_HAS_CUDNN
  CHECK_NOTHROW(CudnnApi{});
#endif
  // The old name exists too, with arguments of 32 bits.
  CHECK(reinterpret_cast<void*>(CudaApi{stub}.cuMemAlloc) == stub.find("cuMemAlloc_v2"));
  CHECK(throws<DeviceError>([] { CudaApi{NvrtcApi{}.library}; }, {"lacks cuInit"}));
}

TEST_CASE("a card that is newer than NVRTC gets PTX, and one that is too old a reason", "[symbols]") {
  const std::string source =
      for_cuda("#define GROUP_SIZE 256\nKERNEL run(GLOBAL f32* x) { x[0] = x[1] * x[2] + x[3]; }");
  const std::string ptx = compile_for_cuda(NvrtcApi{}, source, 990);
  CHECK(mentions(ptx, {".entry run", "mul.rn.f32", "add.rn.f32"}));
  CHECK(throws<DeviceError>([&] { compile_for_cuda(NvrtcApi{}, source, 20); }, {"2.0", "older toolkit"}));
  CHECK(throws<DeviceError>([] { compile_for_cuda(NvrtcApi{}, "no kernel", 90); }, {"could not compile", "error"}));
}

}  // namespace
}  // namespace subgrad::test
