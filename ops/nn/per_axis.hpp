#pragma once

#include <subgrad/core/base/shape.hpp>

#include <initializer_list>

namespace subgrad {

/// A setting of a sliding window: one number for all spatial axes, or one for each, as in `{height, width}`.
class PerAxis {
 public:
  PerAxis(int64_t all) : list_{all} {}
  PerAxis(std::initializer_list<int64_t> each) : list_(each) {}
  PerAxis(Ints each) : list_(std::move(each)) {}

  const Ints& list() const { return list_; }

 private:
  Ints list_;
};

}  // namespace subgrad
