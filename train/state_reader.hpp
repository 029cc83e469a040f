#pragma once

#include <subgrad/io/named_tensors.hpp>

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
  /// Messages put `prefix` before each name.
  StateReader(NamedTensors saved, std::string prefix, Faults& faults)
      : saved_(std::move(saved)), prefix_(std::move(prefix)), faults_(faults) {}

  bool has(const std::string& name) const { return saved_.contains(name); }
  /// Undefined after a fault. Without a `dtype`, any will do.
  Tensor tensor(const std::string& name, const Shape& shape, std::optional<DType> dtype);
  /// The same in memory of its own, for a state to keep and write to.
  Tensor copy(const std::string& name, const Shape& shape, DType dtype, Device device = {});
  /// An int64 scalar, and one that is from 0 to 2^62.
  std::optional<int64_t> integer(const std::string& name);
  int64_t count(const std::string& name);

  void fault(const std::string& name, const std::string& cause);
  /// Notes the tensors that nobody asked for.
  void finish();

 private:
  NamedTensors saved_;
  std::string prefix_;
  Faults& faults_;
  std::set<std::string> asked_;
};

}  // namespace subgrad::detail
