#pragma once

#include <subgrad/core/kernels/gpu/cuda/libraries.hpp>
#include <subgrad/core/kernels/gpu/driver.hpp>

namespace subgrad::detail::kernels::gpu {

std::string words_for(const CudaApi& cuda, CUresult result);

/// The primary context of a card, which NVIDIA's libraries and the CUDA runtime work in too.
class Context {
 public:
  /// Makes it current on this thread until the end of the scope. Another one that was current is put back, since that
  /// is the card which the runtime's calls go to.
  class Entered {
   public:
    explicit Entered(Context& context);
    Entered(const Entered&) = delete;
    Entered& operator=(const Entered&) = delete;
    ~Entered();

   private:
    const CudaApi& cuda_;
    CUcontext other_ = nullptr;
  };

  Context(CudaApi api, int ordinal, const Driver& driver);

  /// Makes it current, and leaves it so.
  CUcontext select();
  /// Throws unless the result is a success.
  void check(CUresult result, const char* deed) const;

  /// For a call that takes memory outside the pool. If it fails, the pool frees what it can, and it is tried once more.
  template <class Call>
  auto with_room(Call call) const {
    const auto status = call();
    if (status == decltype(status){} || !driver_.make_room) return status;
    driver_.make_room();
    return call();
  }

  const CudaApi cuda;
  CUdevice device = 0;

 private:
  const Driver& driver_;
  CUcontext handle_ = nullptr;
};

}  // namespace subgrad::detail::kernels::gpu
