#pragma once

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/kernels/window.hpp>

#include <memory>

namespace subgrad::detail::kernels::cpu {

using Finish = FunctionRef<void(Interval rows, Interval cols)>;

/// What the call `FusedProduct` adds to a product or a convolution.
struct ProductExtras {
  /// If set, it is called for each part of the result, on the thread that has just made that part. A method that gives
  /// up makes the parts again.
  const Finish* finish = nullptr;
  /// If set, the packed weights are kept here from one call to the next.
  std::shared_ptr<void>* kept = nullptr;

  void done(Interval rows, Interval cols) const {
    if (finish != nullptr) (*finish)(rows, cols);
  }
  /// Calls `finish` for all of a result, on threads.
  void all_done(int64_t rows, int64_t cols) const;

  /// What `pack` returns, or what it returned before. All methods that one call may try keep their weights in one type.
  template <class Pack>
  auto packed(const Pack& pack) const {
    using Weights = decltype(pack());
    if (kept == nullptr) return std::make_shared<Weights>(pack());
    if (!*kept) *kept = std::make_shared<Weights>(pack());
    return std::static_pointer_cast<Weights>(*kept);
  }
};

}  // namespace subgrad::detail::kernels::cpu
