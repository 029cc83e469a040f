#pragma once

#include <type_traits>
#include <utility>

namespace subgrad::detail {

/// Gives a variable another value until the end of the scope.
template <class T>
class ScopedValue {
 public:
  ScopedValue(T& variable, std::type_identity_t<T> value)
      : variable_(variable), previous_(std::exchange(variable, std::move(value))) {}
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;
  ~ScopedValue() { variable_ = std::move(previous_); }

  const T& previous() const { return previous_; }

 private:
  T& variable_;
  T previous_;
};

}  // namespace subgrad::detail
