#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/train/modules/part_list.hpp>

namespace subgrad {
namespace detail {
namespace {

constexpr size_t max_depth = 256;

std::string dotted(std::string_view outer, std::string_view inner) {
  return std::string(outer).append(outer.empty() || inner.empty() ? "" : ".").append(inner);
}

}  // namespace

void PartList::set_mode(Module& module, bool training) {
  if (std::exchange(module.training_, training) != training) stamp_setting(&module, training);
}

PartList::PartList(const Module& root) {
  // One `name_parts` serves readers and writers. Only callers that have a mutable module write through the list.
  parts_.push_back({PartKind::module, "", 0, 0, const_cast<Module*>(&root), nullptr});
  expand_last();
}

void PartList::add_tensor(size_t owner, std::string_view name, PartKind kind, Tensor& tensor) {
  if (!tensor.defined()) return;
  parts_.push_back({kind, dotted(parts_[owner].name, name), owner, parts_[owner].depth + 1, nullptr, &tensor});
}

void PartList::add_module(size_t owner, std::string_view name, Module& module) {
  const size_t depth = parts_[owner].depth + 1;
  if (depth > max_depth) {
    fail<ValueError>("modules nest more than ", max_depth, " deep at '", std::string(name), "'; does one name itself?");
  }
  parts_.push_back({PartKind::module, dotted(parts_[owner].name, name), owner, depth, &module, nullptr});
  expand_last();
}

void PartList::expand_last() {
  Parts parts(*this, parts_.size() - 1);
  parts_.back().module->name_parts(parts);
}

}  // namespace detail

using detail::PartKind;

void Parts::parameter(std::string_view name, Tensor& tensor) {
  list_.add_tensor(owner_, name, PartKind::parameter, tensor);
}

void Parts::buffer(std::string_view name, Tensor& tensor) { list_.add_tensor(owner_, name, PartKind::buffer, tensor); }

void Parts::constant(std::string_view name, Tensor& tensor) {
  list_.add_tensor(owner_, name, PartKind::constant, tensor);
}

void Parts::module(std::string_view name, Module& child) { list_.add_module(owner_, name, child); }

std::string Parts::numbered(std::string_view name, size_t index) { return detail::dotted(name, std::to_string(index)); }

}  // namespace subgrad
