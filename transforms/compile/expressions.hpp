#pragma once

#include <subgrad/transforms/compile/access.hpp>

#include <deque>

namespace subgrad::detail::plans {

/// Finds the number of a value by its hash. A capture has some for each op, and a map of nodes would take most of the
/// time of planning.
class Numbering {
 public:
  /// That of the value which `is_it`, or else the next one.
  int32_t find(uint64_t hash, FunctionRef<bool(int32_t)> is_it);

 private:
  struct Slot {
    uint32_t hash = 0;
    int32_t number = -1;
  };

  std::vector<Slot> slots_ = std::vector<Slot>(64);
  int32_t count_ = 0;
};

/// The values of steps, as trees over loads and constants. Equal trees have one number, so a fusion computes each once.
///
/// A node is an `Instruction` whose arguments are nodes. Those of a load are the number of its access, and the last
/// step that wrote to its buffer.
class Expressions {
 public:
  using Id = int32_t;

  /// What a tree holds, with each node counted once.
  struct Summary {
    SmallVector<Id, 8> loads;
    int64_t constants = 0;
    int64_t nodes = 0;
    /// In additions.
    int64_t cost = 0;
    /// That of its last map, if it has one.
    std::optional<DType> compute;
  };

  const kernels::Instruction& operator[](Id id) const { return nodes_[id].instruction; }
  size_t size() const { return nodes_.size(); }
  /// The step that first needed it.
  int32_t origin(Id id) const { return nodes_[id].origin; }
  /// New nodes get this one.
  void set_origin(int32_t step) { origin_ = step; }

  int32_t number_of(const Access& access);
  const Access& access(int32_t number) const { return accesses_[number]; }
  const Access& access_of(Id load) const { return access((*this)[load].arguments[0]); }

  Id load(const Access& access, int32_t writer);
  Id constant(Scalar value, DType dtype);
  Id cast(Id x, DType dtype);
  /// The operands are cast to `compute`. Powers take the forms that the CPU has for them, if `is_for_cpu`.
  Id map(kernels::Elementwise op, DType compute, std::span<const Id> operands, bool is_for_cpu);
  /// The tree for the elements that `view` takes of a buffer that holds `x`. Nothing unless strides can say that.
  std::optional<Id> through(Id x, const Access& view);

  Summary summary(Id x);

 private:
  struct Node {
    kernels::Instruction instruction;
    int32_t origin;
    /// A memo: `image` is this node's result in the traversal numbered `visit`.
    uint32_t visit = 0;
    Id image = -1;
  };

  Id add(const kernels::Instruction& node);
  Id apply(kernels::Elementwise op, std::initializer_list<Id> operands);
  Id power(Id x, double exponent);
  std::optional<Scalar> value_of(Id x) const;
  Id viewed(Id x, const Access& view);
  void summarize(Id x, Summary& summary);

  std::vector<Node> nodes_;
  std::deque<Access> accesses_;
  Numbering node_numbers_;
  Numbering access_numbers_;
  int32_t origin_ = 0;
  uint32_t visit_ = 0;
};

}  // namespace subgrad::detail::plans
