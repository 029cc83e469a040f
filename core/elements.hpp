#pragma once

#include <subgrad/core/base/convert.hpp>
#include <subgrad/core/tensor.hpp>

#include <cstddef>
#include <iterator>

namespace subgrad {

/// The values of a tensor in row-major order, as a range. It keeps the tensor alive, and its iterators refer to it.
template <Element T>
class Elements {
 public:
  class Iterator {
   public:
    using iterator_concept = std::forward_iterator_tag;
    using iterator_category = std::input_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = T;

    Iterator() = default;

    T operator*() const {
      return detail::visit_dtype(range_->dtype_, [&]<class Held>(Held) {
        return detail::convert<T>(static_cast<const Held*>(range_->data_)[offset_]);
      });
    }
    Iterator& operator++() {
      ++position_;
      for (size_t axis = index_.size(); axis-- > 0;) {
        const int64_t stride = range_->x_.strides()[axis];
        offset_ += stride;
        if (++index_[axis] < range_->x_.shape()[axis]) break;
        offset_ -= std::exchange(index_[axis], 0) * stride;
      }
      return *this;
    }
    Iterator operator++(int) {
      Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator& other) const { return position_ == other.position_; }

    /// The position of the current element along each axis.
    const Ints& index() const { return index_; }

   private:
    friend Elements;
    Iterator(const Elements& range, int64_t position)
        : range_(&range), position_(position), index_(Ints::filled(range.x_.shape().size(), 0)) {}

    const Elements* range_ = nullptr;
    int64_t position_ = 0;
    int64_t offset_ = 0;
    Ints index_;
  };

  explicit Elements(const Tensor& x)
      : x_(detail::on_host(x)),
        dtype_(x_.dtype()),
        data_(detail::visit_dtype(dtype_, [&]<class Held>(Held) -> const void* { return x_.data<Held>(); })) {}

  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, x_.numel()}; }
  size_t size() const { return static_cast<size_t>(x_.numel()); }

 private:
  Tensor x_;
  DType dtype_;
  const void* data_;
};

/// For `for (float value : elements<float>(x))`. It takes any strides, copies only from a device, and converts as
/// `cast` would.
template <Element T>
Elements<T> elements(const Tensor& x) {
  return Elements<T>(x);
}

}  // namespace subgrad
