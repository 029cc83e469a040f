#pragma once

#include <subgrad/core/base/dtype.hpp>
#include <subgrad/core/base/layout.hpp>

#include <cstddef>

namespace subgrad::detail::kernels {

/// All that a kernel knows of a tensor. It owns nothing.
struct Array {
  std::byte* data;  // the element at index zero
  DType dtype;
  const Layout* layout;
};

}  // namespace subgrad::detail::kernels
