#pragma once

#include <memory>

namespace subgrad::detail {

/// As a member, it lets others see whether its object still exists. A copy belongs to another object, so it is new.
class Lifetime {
 public:
  Lifetime() = default;
  Lifetime(const Lifetime& /*other*/) noexcept {}
  Lifetime& operator=(const Lifetime& other) noexcept {
    if (this != &other) token_.reset();
    return *this;
  }
  ~Lifetime() = default;

  /// It expires when the object is destroyed or assigned to.
  std::weak_ptr<const void> watch() const;

 private:
  mutable std::shared_ptr<const void> token_;
};

}  // namespace subgrad::detail
