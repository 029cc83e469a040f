#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/train/state_reader.hpp>

namespace subgrad::detail {

std::string listed(const Faults& faults) {
  std::string lines;
  for (const std::string& fault : faults) lines += "\n  " + fault;
  return lines;
}

const TensorSource* StateReader::find(const std::string& name, const Shape& shape, std::optional<DType> dtype) {
  asked_.insert(name);
  if (!has(name)) {
    fault(name, "is missing");
  } else if (const TensorSource& found = saved_.at(name); found.shape() != shape) {
    fault(name, text("was saved with shape ", found.shape(), ", but has shape ", shape, " here"));
  } else if (dtype && found.dtype() != *dtype) {
    fault(name, text("was saved as ", found.dtype(), ", but is ", *dtype, " here"));
  } else {
    return &found;
  }
  return nullptr;
}

Tensor StateReader::tensor(const std::string& name, const Shape& shape, DType dtype) {
  return replacement(name, shape, dtype, Device(), {});
}

Tensor StateReader::replacement(const std::string& name, const Shape& shape, DType dtype, Device device,
                                const Tensor& old) {
  const TensorSource* found = find(name, shape, dtype);
  if (found == nullptr) return {};
  const bool fits = old.defined() && old.shape() == shape && old.dtype() == dtype && old.device() == device;
  if (!fits || !is_exclusive(old)) return found->copy_on(device);
  writes_.add({prefix_ + name, old, *found});
  return old;
}

void StateReader::overwrite(const std::string& name, const Tensor& target) {
  if (const TensorSource* found = find(name, target.shape(), std::nullopt))
    writes_.add({prefix_ + name, target, *found});
}

std::optional<int64_t> StateReader::integer(const std::string& name) {
  const Tensor found = tensor(name, {}, DType::int64);
  return found.defined() ? std::optional(found.item<int64_t>()) : std::nullopt;
}

int64_t StateReader::count(const std::string& name) {
  // The limit leaves room to count on without an overflow.
  const int64_t value = integer(name).value_or(0);
  if (value >= 0 && value <= int64_t{1} << 62) return value;
  fault(name, text("is ", value, ", which is no count"));
  return 0;
}

void StateReader::fault(const std::string& name, const std::string& cause) {
  faults_.push_back(text('\'', prefix_, name, "' ", cause));
}

void StateReader::finish() {
  for (const auto& entry : saved_) {
    if (!asked_.contains(entry.first)) fault(entry.first, "was saved, but has no place here");
  }
}

}  // namespace subgrad::detail
