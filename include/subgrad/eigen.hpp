#pragma once

// Maps between tensors and Eigen's dense types that copy nothing. Whoever includes this links Eigen3::Eigen too.

#include <subgrad/core/tensor.hpp>
#include <subgrad/core/wrap.hpp>

#include <Eigen/Core>

#include <memory>
#include <string>
#include <type_traits>
#include <utility>

namespace subgrad {

/// A matrix over a tensor's elements, with any strides. With a const `T` it is read-only.
template <class T>
using EigenMap = Eigen::Map<
    std::conditional_t<std::is_const_v<T>,
                       const Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>,
                       Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>,
    Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

namespace detail {

template <class T>
EigenMap<T> eigen_map(const Tensor& x, T* data) {
  if (x.rank() > 2) {
    throw ShapeError("as_eigen: a matrix has at most 2 axes, and the tensor has " + std::to_string(x.rank()));
  }
  const auto entry = [](const Ints& list, size_t axis) { return axis < list.size() ? list[axis] : 1; };
  return {data, entry(x.shape(), 0), entry(x.shape(), 1), {entry(x.strides(), 0), entry(x.strides(), 1)}};
}

template <class Dense>
Tensor wrap_dense(Dense& dense, std::shared_ptr<const void> owner) {
  if constexpr (Dense::IsVectorAtCompileTime) {
    return wrap(dense.data(), {dense.size()}, {{dense.innerStride()}, std::move(owner)});
  } else {
    return wrap(dense.data(), {dense.rows(), dense.cols()}, {{dense.rowStride(), dense.colStride()}, std::move(owner)});
  }
}

}  // namespace detail

/// A read-only map of a tensor of `T` with at most two axes; a vector is one column. It does not keep `x` alive.
template <Element T>
EigenMap<const T> as_eigen(const Tensor& x) {
  return detail::eigen_map(x, x.data<T>());
}

/// A map to write through. The call counts as a write in place, as `mutable_data` does.
template <Element T>
EigenMap<T> as_mutable_eigen(const Tensor& x) {
  return detail::eigen_map(x, x.mutable_data<T>());
}

/// A tensor over a matrix, array, map or block, which must outlive it; a temporary matrix is moved into the tensor.
/// A type that is a vector gives one axis, and any other two.
template <class Dense>
Tensor from_eigen(Dense&& dense) {
  using Type = std::remove_cvref_t<Dense>;
  static_assert((Type::Flags & Eigen::DirectAccessBit) != 0, "this expression has no memory to share: call .eval()");
  if constexpr (!std::is_lvalue_reference_v<Dense> && std::is_base_of_v<Eigen::PlainObjectBase<Type>, Type>) {
    const auto owner = std::make_shared<Type>(std::forward<Dense>(dense));
    return detail::wrap_dense(*owner, owner);
  } else {
    return detail::wrap_dense(dense, nullptr);
  }
}

}  // namespace subgrad
