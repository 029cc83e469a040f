#pragma once

// The elements of a step are counted through by one flat index. An access says where each lies in a buffer, whatever
// shape the step gave them, so steps fuse across reshapes.

#include <subgrad/transforms/compile/program.hpp>

namespace subgrad::detail::plans {

struct Access {
  struct Axis {
    int64_t size;
    /// In elements.
    int64_t stride;

    bool operator==(const Axis&) const = default;
  };

  int32_t buffer = -1;
  DType dtype = {};
  /// In bytes.
  int64_t offset = 0;
  /// The fastest first. None has size 1, and no two could be merged.
  SmallVector<Axis, 3> axes;

  Access() = default;
  /// That of `operand`, broadcast to `shape`, whose axes are counted through in `order`.
  Access(const Operand& operand, const Shape& shape, const Ints& order);

  int64_t count() const;
  int64_t stored_bytes() const;
  /// Whether it takes the first elements of its buffer in order.
  bool is_in_order() const { return offset == 0 && (axes.empty() || (axes.size() == 1 && axes[0].stride == 1)); }
  /// False only if they surely share no element.
  bool may_overlap(const Access& other) const;
  /// The access that `view` makes of this one, if the flat indices of this were the elements of its buffer. Nothing
  /// unless strides can say that.
  std::optional<Access> through(const Access& view) const;
  /// As an array of `shape`, which has all of its cuts.
  Operand as_operand(const Shape& shape) const;

  bool operator==(const Access&) const = default;

 private:
  void add_axis(Axis axis);
};

/// Where the axes of several accesses end, as counts of elements. They have a shape in common as long as each cut
/// divides the next.
class Cuts {
 public:
  /// These are false if there is no such shape any more.
  [[nodiscard]] bool add(const Access& access);
  [[nodiscard]] bool add(const Cuts& other);

  /// The shape with the fewest axes, but at least one.
  Shape shape() const;

 private:
  bool add(int64_t cut);

  Ints cuts_;
};

}  // namespace subgrad::detail::plans
