#pragma once

#include <subgrad/core/base/memory.hpp>

#include <atomic>
#include <cstdint>
#include <utility>

namespace subgrad::detail {

/// The base of an object that counts its own references. It starts with one, which `Ref::adopt` takes.
class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  static void* operator new(size_t bytes) { return allocate(bytes); }
  static void operator delete(void* block, size_t bytes) noexcept { deallocate(block, bytes); }

  void retain() const { count_.fetch_add(1, std::memory_order_relaxed); }
  /// Gives up a reference, and says whether it was the last. A sole owner needs no locked instruction.
  bool release() const { return unique() || count_.fetch_sub(1, std::memory_order_acq_rel) == 1; }
  bool unique() const { return references() == 1; }
  uint32_t references() const { return count_.load(std::memory_order_acquire); }

 protected:
  ~Counted() = default;

 private:
  mutable std::atomic<uint32_t> count_{1};
};

/// A shared pointer of one word to a `Counted` object, which `T::destroy` frees.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) : object_(other.object_) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr && object_->release()) T::destroy(object_);
  }

  /// Takes over the first reference of a new object.
  static Ref adopt(T* object) {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  /// Adds a reference to an object that already has an owner, or to none if it is null.
  static Ref share(T* object) {
    if (object != nullptr) object->retain();
    return adopt(object);
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

}  // namespace subgrad::detail
