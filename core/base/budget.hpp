#pragma once

// Bounds on what a file may ask of this thread; see docs/limits.md.

#include <subgrad/core/base/error.hpp>
#include <subgrad/core/base/scoped_value.hpp>
#include <subgrad/core/base/shape.hpp>

#include <atomic>
#include <cstdint>
#include <iosfwd>

namespace subgrad::detail {

/// A limit, and what raises it.
struct Limit {
  int64_t most = INT64_MAX;
  const char* unit = "bytes";
  /// The field of the options in C++, and the flag of the program if there is one.
  const char* field = nullptr;
  const char* flag = nullptr;
};

/// `the limit of 5 bytes; raise it with ...`, which ends a message.
std::ostream& operator<<(std::ostream& out, const Limit& limit);

/// A sum that must stay within a limit.
struct Tally {
  Limit limit = {};
  int64_t used = 0;

  /// Adds `amount` if there is room for it.
  [[nodiscard]] bool admits(int64_t amount) {
    if (amount > limit.most - used) return false;
    used += amount;
    return true;
  }
};

/// A computation went past a limit. It says nothing about the op, so no case can expect it.
class LimitError : public ValueError {
 public:
  using ValueError::ValueError;
};

/// While it lives, its thread's tensors and kernels are refused with a `LimitError` before they pass its limits. It
/// takes the place of any earlier one.
class Budget {
 public:
  struct Limits {
    /// Of one tensor or view.
    Limit elements = {};
    /// Of the tensors that are made under it and the kernels' scratch memory, as far as they are alive at once.
    Limit bytes = {};
    /// Of all kernels together, in the unit of `parallel_for`.
    Limit work = {};
  };

  explicit Budget(const Limits& limits) : limits_(limits) {}

  const Limits& limits() const { return limits_; }

  /// For each new tensor or view.
  void admit(const Shape& shape);
  /// Any thread may call these two. `what` names the memory in a refusal.
  void take(int64_t bytes, const char* what = "a tensor");
  void give_back(int64_t bytes) noexcept;
  void spend(int64_t count, int64_t cost);

  static inline thread_local constinit Budget* current = nullptr;
  /// The same, but it stays set inside `parallel_for`, which clears `current` once it has charged the loop's work.
  static inline thread_local constinit Budget* of_scratch = nullptr;

 private:
  Limits limits_;
  std::atomic<int64_t> bytes_ = 0;
  double work_ = 0;  // so that no product overflows
  ScopedValue<Budget*> scope_{current, this};
  ScopedValue<Budget*> scratch_scope_{of_scratch, this};
};

/// States the work of a loop that does not go through `parallel_for`, before it starts.
inline void spend_work(int64_t count, int64_t cost = 1) {
  if (Budget::current != nullptr) Budget::current->spend(count, cost);
}

}  // namespace subgrad::detail
