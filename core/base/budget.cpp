#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/memory.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

/// The work of making one tensor. It also stands for the memory of its place on the tape, so that millions of tiny ops
/// meet a limit too.
constexpr int64_t tensor_cost = 8192;

}  // namespace

std::ostream& operator<<(std::ostream& out, const Limit& limit) {
  out << "the limit of " << limit.most << ' ' << limit.unit;
  if (limit.field == nullptr) return out;
  out << "; raise it with ";
  if (limit.flag != nullptr) out << limit.flag << " or ";
  return out << limit.field;
}

void Budget::admit(const Shape& shape) {
  if (numel(shape) > limits_.elements.most) {
    fail<LimitError>("a tensor of shape ", shape, " is above ", limits_.elements);
  }
  spend(1, tensor_cost);
}

void Budget::take(int64_t bytes, const char* what) {
  int64_t used = bytes_;
  do {
    if (bytes > limits_.bytes.most - used) {
      fail<LimitError>(what, " of ", bytes, " bytes, with the ", used, " in use, is above ", limits_.bytes);
    }
  } while (!bytes_.compare_exchange_weak(used, used + bytes));
}

// A tensor from before this budget may be freed under it.
void Budget::give_back(int64_t bytes) noexcept {
  int64_t used = bytes_;
  while (!bytes_.compare_exchange_weak(used, std::max<int64_t>(used - bytes, 0))) {
  }
}

void Budget::spend(int64_t count, int64_t cost) {
  work_ += static_cast<double>(count) * static_cast<double>(cost);
  if (work_ > static_cast<double>(limits_.work.most)) fail<LimitError>("the work is above ", limits_.work);
}

void* allocate_scratch(size_t bytes) {
  if (Budget::of_scratch != nullptr) Budget::of_scratch->take(static_cast<int64_t>(bytes), "a kernel's scratch memory");
  return allocate(bytes);
}

void deallocate_scratch(void* block, size_t bytes) noexcept {
  if (Budget::of_scratch != nullptr) Budget::of_scratch->give_back(static_cast<int64_t>(bytes));
  deallocate(block, bytes);
}

}  // namespace subgrad::detail
