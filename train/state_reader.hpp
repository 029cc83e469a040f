#pragma once

#include <subgrad/io/pending_writes.hpp>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace subgrad::detail {

/// All the reasons why a saved state does not fit.
using Faults = std::vector<std::string>;
/// One on each line, after a line break.
std::string listed(const Faults& faults);

/// Hands out the tensors of a saved state, and notes each one that is missing, extra or not as expected. After a fault
/// it gives a placeholder, so that reading can go on and find the rest.
class StateReader {
 public:
  using Saved = std::map<std::string, TensorSource>;

  /// Messages put `prefix` before each name. What is to be overwritten in place is added to `writes`.
  StateReader(Saved saved, std::string prefix, Faults& faults, PendingWrites& writes)
      : saved_(std::move(saved)), prefix_(std::move(prefix)), faults_(faults), writes_(writes) {}

  bool has(const std::string& name) const { return saved_.contains(name); }
  /// A contiguous tensor on the host, to look at. It is undefined after a fault.
  Tensor tensor(const std::string& name, const Shape& shape, DType dtype);
  /// A tensor for a state to keep and write to, which has its elements once the writes are committed. It is `old`, the
  /// tensor that it replaces, if that fits and nothing else holds it, so that a load needs no memory for both.
  Tensor replacement(const std::string& name, const Shape& shape, DType dtype, Device device, const Tensor& old);
  /// Has the writes cast the saved elements into `target`.
  void overwrite(const std::string& name, const Tensor& target);
  /// An int64 scalar, and one that is from 0 to 2^62.
  std::optional<int64_t> integer(const std::string& name);
  int64_t count(const std::string& name);

  void fault(const std::string& name, const std::string& cause);
  /// Notes the tensors that nobody asked for.
  void finish();

 private:
  /// Null after a fault. Without a `dtype`, any will do.
  const TensorSource* find(const std::string& name, const Shape& shape, std::optional<DType> dtype);

  Saved saved_;
  std::string prefix_;
  Faults& faults_;
  PendingWrites& writes_;
  std::set<std::string> asked_;
};

}  // namespace subgrad::detail
