#pragma once

#include <subgrad/core/tensor_access.hpp>
#include <subgrad/io/tensor_source.hpp>

#include <memory>
#include <string>
#include <vector>

namespace subgrad::detail {

inline const Storage* storage_of(const Tensor& x) { return &*body_of(x).storage; }

/// Overwrites many tensors or none, without holding a second copy of what comes from a file.
class PendingWrites {
 public:
  struct Write {
    std::string name;
    Tensor target;
    TensorSource value;
  };

  /// The two have one shape.
  void add(Write write) { writes_.push_back(std::move(write)); }
  const std::vector<Write>& list() const { return writes_; }

  /// Takes the memory that `commit` needs, and reads all of each value that is in a file. It changes no target.
  void prepare();
  /// Writes in the order of `add`. If a target cannot be written, it throws before any element has changed. Only a
  /// file that stops being readable after `prepare` leaves the targets half written, and the `IoError` says so.
  void commit() const;
  /// After `commit`, the names whose values did not stay, because a later write went to the same elements.
  std::vector<std::string> overwritten() const;

 private:
  struct Buffers {
    PieceBuffer stored;
    PieceBuffer wanted;
    PieceBuffer found;
  };

  void separate();
  void read_ahead();
  std::vector<const Write*> at_risk() const;
  bool has_stayed(const Write& write) const;

  std::vector<Write> writes_;
  std::unique_ptr<Buffers> buffers_;  // null if no write needs them
};

}  // namespace subgrad::detail
