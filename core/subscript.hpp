#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

namespace subgrad {

class Tensor;

/// Python's `start:stop:step`: `Slice{2, 5}`, `Slice{.stop = -1}`, `Slice{.step = -1}`, or `Slice{}` for a whole axis.
struct Slice {
  std::optional<int64_t> start = std::nullopt;
  std::optional<int64_t> stop = std::nullopt;
  int64_t step = 1;
};

struct NewAxis {};
/// In a subscript, inserts an axis of size 1.
inline constexpr NewAxis new_axis;

struct Ellipsis {};
/// In a subscript, stands for all the axes that the other entries leave.
inline constexpr Ellipsis ellipsis;

namespace detail {

/// One entry of `x(...)`.
struct Subscript {
  enum class Kind : uint8_t { index, slice, new_axis, ellipsis, tensor };

  template <class T, class = std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>>>
  Subscript(T position) : kind(Kind::index), index(static_cast<int64_t>(position)) {}
  Subscript(const Slice& part) : kind(Kind::slice), slice(part) {}
  Subscript(NewAxis /*tag*/) : kind(Kind::new_axis) {}
  Subscript(Ellipsis /*tag*/) : kind(Kind::ellipsis) {}
  Subscript(const Tensor& indices) : kind(Kind::tensor), tensor(&indices) {}

  Kind kind;
  union {
    int64_t index = 0;
    const Tensor* tensor;
  };
  Slice slice;
};

}  // namespace detail
}  // namespace subgrad
