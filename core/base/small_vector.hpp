#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

namespace subgrad::detail {

/// A vector whose first `N` elements need no allocation.
template <class T, size_t N>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): `SmallVector{}` would zero the whole buffer
  SmallVector(size_t count, const T& value) {
    reserve(count);
    while (size_ < count) emplace_back(value);
  }
  explicit SmallVector(std::span<const T> values) { append(values); }
  SmallVector(std::initializer_list<T> values) { append({values.begin(), values.size()}); }
  SmallVector(const SmallVector& other) { copy_from(other); }
  SmallVector(SmallVector&& other) noexcept { move_from(other); }
  ~SmallVector() { reset(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      reset();
      copy_from(other);
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      reset();
      move_from(other);
    }
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return capacity_ > N ? heap_ : reinterpret_cast<T*>(inline_); }
  const T* data() const { return capacity_ > N ? heap_ : reinterpret_cast<const T*>(inline_); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](size_t i) { return data()[i]; }
  const T& operator[](size_t i) const { return data()[i]; }
  T& front() { return *begin(); }
  const T& front() const { return *begin(); }
  T& back() { return end()[-1]; }
  const T& back() const { return end()[-1]; }

  void reserve(size_t capacity) {
    if (capacity > capacity_) grow(capacity);
  }
  /// The arguments must not refer to this vector's own elements.
  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (size_ == capacity_) grow(size_t{2} * capacity_);
    T* added = new (end()) T(std::forward<Args>(args)...);
    ++size_;
    return *added;
  }
  void push_back(T value) { emplace_back(std::move(value)); }
  void pop_back() { data()[--size_].~T(); }
  void append(std::span<const T> values) {
    reserve(size_ + values.size());
    for (const T& value : values) emplace_back(value);
  }
  void insert_at(size_t position, T value) {
    push_back(std::move(value));
    for (size_t i = size_ - 1; i > position; --i) std::swap((*this)[i], (*this)[i - 1]);
  }
  void erase_at(size_t position) {
    for (size_t i = position; i + 1 < size_; ++i) (*this)[i] = std::move((*this)[i + 1]);
    pop_back();
  }
  void clear() {
    while (!empty()) pop_back();
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    const T* other = b.data();
    for (const T& value : a) {
      if (!(value == *other++)) return false;
    }
    return true;
  }

 private:
  static constexpr size_t element_size = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer

  [[gnu::noinline]] void grow(size_t capacity) {
    T* larger = static_cast<T*>(::operator new(capacity* element_size));
    const uint32_t count = size_;
    for (size_t i = 0; i < count; ++i) new (larger + i) T(std::move((*this)[i]));
    reset();
    heap_ = larger;
    size_ = count;
    capacity_ = static_cast<uint32_t>(capacity);
  }
  void reset() {
    clear();
    if (capacity_ > N) ::operator delete(heap_);
    capacity_ = N;
  }
  void copy_from(const SmallVector& other) {
    if (std::is_trivially_copyable_v<T> && other.capacity_ == N) {
      std::memcpy(inline_, other.inline_, sizeof(inline_));
      size_ = other.size_;
    } else {
      append({other.data(), other.size()});
    }
  }
  void move_from(SmallVector& other) {
    if (std::is_trivially_copyable_v<T> || other.capacity_ > N) {
      std::memcpy(inline_, other.inline_, sizeof(inline_));  // the elements, or the pointer to them
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, N);
    } else {
      for (T& value : other) emplace_back(std::move(value));
      other.clear();
    }
  }

  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  union {
    T* heap_ = nullptr;
    alignas(T) std::byte inline_[N * element_size];
  };
};

}  // namespace subgrad::detail
