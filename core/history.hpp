#pragma once

#include <subgrad/core/base/ref.hpp>

namespace subgrad::detail {

/// How a tracked tensor came to be. This is all that core knows of autograd.
class History : public Counted {
 public:
  /// Frees `history` and all that only it owned, in a loop, so that no length of tape can overflow the stack.
  static void destroy(History* history) noexcept;

 protected:
  History() = default;
  virtual ~History() = default;

 private:
  History* next_to_destroy_ = nullptr;
};

}  // namespace subgrad::detail
