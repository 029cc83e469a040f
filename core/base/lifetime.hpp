#pragma once

#include <memory>

namespace subgrad::detail {

/// As a member, it lets others see whether its object still exists. A copy belongs to another object, so it is new.
class Lifetime {
 public:
  Lifetime() = default;
  Lifetime(const Lifetime& /*other*/) {}
  Lifetime& operator=(const Lifetime& other) {
    if (this != &other) token_ = std::make_shared<char>();
    return *this;
  }
  ~Lifetime() = default;

  /// It expires when the object is destroyed or assigned to.
  std::weak_ptr<const void> watch() const { return token_; }

 private:
  std::shared_ptr<const void> token_ = std::make_shared<char>();
};

}  // namespace subgrad::detail
