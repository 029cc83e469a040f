#pragma once

#include <subgrad/core/base/device.hpp>

#include <string>
#include <vector>

namespace bench {

/// One launch, or one call of cuBLAS or cuDNN.
struct Queued {
  const char* name;
  int64_t bytes;
  /// 0 and null for a library.
  int64_t groups = 0;
  const std::string* cubin = nullptr;
};

/// An H100 that runs nothing. It compiles each kernel with NVRTC, and notes what it is given.
struct DryCard {
  DryCard();
  DryCard(const DryCard&) = delete;
  DryCard& operator=(const DryCard&) = delete;

  subgrad::Device device;
  std::vector<Queued> queue;
  int64_t waits = 0;
  int64_t uploads = 0;
};

}  // namespace bench
