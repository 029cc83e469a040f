#pragma once

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <unordered_set>

namespace subgrad::detail {

/// Adds up the memory of tensors that stay alive. Views cost nothing, so each storage counts once.
class MemoryBudget {
 public:
  /// `holder` ends the message, as in "one case".
  MemoryBudget(int64_t limit, const char* holder) : limit_(limit), holder_(holder) {}

  /// Throws a plain `Error` once the limit is passed, which no case can expect.
  void count(const Tensor& value) {
    if (counted_.insert(&*body_of(value).storage).second) bytes_ += value.numel() * item_size(value.dtype());
    if (bytes_ > limit_) throw Error(text("the tensors are above the limit of ", limit_, " bytes for ", holder_));
  }

 private:
  int64_t limit_;
  const char* holder_;
  int64_t bytes_ = 0;
  std::unordered_set<const Storage*> counted_;
};

}  // namespace subgrad::detail
