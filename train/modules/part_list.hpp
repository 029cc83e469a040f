#pragma once

#include <subgrad/train/modules/module.hpp>

#include <string>
#include <vector>

namespace subgrad::detail {

enum class PartKind : uint8_t { module, parameter, buffer, constant };

struct Part {
  PartKind kind;
  /// Dotted, from the root.
  std::string name;
  /// The place in the list of the module that named it.
  size_t owner;
  size_t depth;
  /// The member: one of these is null.
  Module* module;
  Tensor* tensor;
};

/// A module, then all that it holds, depth first. It points into the module, so it lasts for one call only.
class PartList {
 public:
  explicit PartList(const Module& root);

  const std::vector<Part>& parts() const { return parts_; }

  static void set_mode(Module& module, bool training);
  static std::string settings_of(const Module& module) { return module.settings(); }

 private:
  friend class subgrad::Parts;

  void add_tensor(size_t owner, std::string_view name, PartKind kind, Tensor& tensor);
  void add_module(size_t owner, std::string_view name, Module& module);
  void expand_last();

  std::vector<Part> parts_;
};

}  // namespace subgrad::detail
