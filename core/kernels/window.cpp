#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/window.hpp>

#include <algorithm>

namespace subgrad::detail::kernels {

Interval WindowAxis::inside(int64_t tap, Interval among) const {
  const auto first_to_reach = [&](int64_t target) {
    const int64_t distance = target - element(0, tap);
    return std::clamp(stride == 1 || distance <= 0 ? distance : ceil_div(distance, stride), among.begin, among.end);
  };
  return {first_to_reach(0), first_to_reach(size)};
}

Interval piece(int64_t index, int64_t size, int64_t total) {
  return {index * size, std::min(total, (index + 1) * size)};
}

}  // namespace subgrad::detail::kernels
