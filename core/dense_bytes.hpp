#pragma once

#include <subgrad/core/tensor_access.hpp>

#include <string_view>

namespace subgrad::detail {

/// The elements of a tensor as bytes in row-major order. They are copied only if they do not lie so.
class DenseBytes {
 public:
  explicit DenseBytes(const Tensor& x) : elements_(dense(x, x.dtype())) {}

  /// Valid while this lives.
  std::string_view view() const {
    return {reinterpret_cast<const char*>(body_of(elements_).data),
            static_cast<size_t>(elements_.numel() * item_size(elements_.dtype()))};
  }

 private:
  Tensor elements_;
};

}  // namespace subgrad::detail
