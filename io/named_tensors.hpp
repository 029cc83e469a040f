#pragma once

#include <subgrad/core/tensor.hpp>

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace subgrad {

/// Tensors by name, in the order in which they were added: `for (auto& [name, tensor] : tensors)`.
/// It holds handles, so a copy shares its elements with the original.
class NamedTensors {
 public:
  using Entry = std::pair<std::string, Tensor>;

  NamedTensors() = default;
  NamedTensors(std::initializer_list<Entry> entries);

  /// A name that is taken, or an undefined tensor, is a `ValueError`.
  void add(std::string name, Tensor tensor);
  /// Adds all of `others` with `prefix` before each name, or none of them if a name is taken.
  void add_all(const NamedTensors& others, std::string_view prefix = {});
  /// Like `add`, but a name that is taken gets the new tensor, and keeps its place.
  void set(std::string name, Tensor tensor);
  /// Returns whether the name was there. It takes time in proportion to `size()`.
  bool erase(std::string_view name);

  bool contains(std::string_view name) const { return places_.find(name) != places_.end(); }
  /// A name that is not there is a `ValueError`, which suggests the nearest.
  const Tensor& at(std::string_view name) const;
  const Tensor& operator[](std::string_view name) const { return at(name); }
  /// Those whose names start with `prefix`, named without it.
  NamedTensors under(std::string_view prefix) const;

  std::vector<std::string> names() const;
  std::vector<Tensor> tensors() const;
  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  std::vector<Entry>::const_iterator begin() const { return entries_.begin(); }
  std::vector<Entry>::const_iterator end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> places_;
};

struct LoadOptions {
  /// If false, the tensors that fit are written, and the rest are only reported.
  bool strict = true;
};

/// The names that `assign_by_name` passed over, or whose values did not stay.
struct LoadReport {
  /// Targets without a value. One that is tied to a target with a value is not missing.
  std::vector<std::string> missing;
  /// Values without a target.
  std::vector<std::string> extra;
  /// Values of another shape than their target.
  std::vector<std::string> misshapen;
  /// Values that a later, different one replaced, because their targets are tied. The load is complete all the same.
  std::vector<std::string> overwritten = {};

  bool complete() const { return missing.empty() && extra.empty() && misshapen.empty(); }
};

/// Overwrites each target with the value of its name, cast to its dtype, as `assign` does under `NoGrad`. If a name is
/// missing, extra or misshapen, one `ValueError` lists them all. Whatever it throws, no element has changed.
LoadReport assign_by_name(const NamedTensors& targets, const NamedTensors& values, const LoadOptions& options = {});

}  // namespace subgrad
