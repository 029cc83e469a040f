#pragma once

#include <subgrad/core/base/shape.hpp>
#include <subgrad/ops/table/inference.hpp>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <utility>
#include <vector>

namespace subgrad {

/// One axis of a placeholder: a size, `any_size`, or a name. All axes of one name must be fed the same size.
struct Dim {
  template <std::integral T>
  Dim(T size) : size(static_cast<int64_t>(size)) {}
  Dim(std::string name) : name(std::move(name)) {}
  Dim(const char* name) : name(name) {}

  bool is_free() const { return size == any_size; }
  bool operator==(const Dim& other) const = default;

  int64_t size = any_size;
  std::string name;
};

struct UnknownRank {};
/// The shape of a placeholder that takes a tensor of any rank.
inline constexpr UnknownRank unknown_rank{};

/// The shapes that a placeholder takes: `{2, 3}`, `{"batch", 3}`, `{any_size, 3}` or `unknown_rank`. `{}` is a scalar.
class PartialShape {
 public:
  PartialShape(std::initializer_list<Dim> dims) : dims_(dims) {}
  PartialShape(std::vector<Dim> dims) : dims_(std::move(dims)) {}
  PartialShape(const Shape& shape) : dims_(shape.begin(), shape.end()) {}
  PartialShape(UnknownRank /*tag*/) : has_rank_(false) {}

  bool has_rank() const { return has_rank_; }
  /// Empty if the rank is unknown.
  const std::vector<Dim>& dims() const { return dims_; }
  /// Whether `shape` has the rank and the fixed sizes.
  bool fits(const Shape& shape) const;
  bool operator==(const PartialShape& other) const = default;

 private:
  std::vector<Dim> dims_;
  bool has_rank_ = true;
};

/// `[batch, ?, 3]`, or `[...]` for an unknown rank.
std::ostream& operator<<(std::ostream& out, const PartialShape& shape);

}  // namespace subgrad
