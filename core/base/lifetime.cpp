#include <subgrad/core/base/lifetime.hpp>

#include <mutex>

namespace subgrad::detail {

std::weak_ptr<const void> Lifetime::watch() const {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!token_) token_ = std::make_shared<char>();
  return token_;
}

}  // namespace subgrad::detail
