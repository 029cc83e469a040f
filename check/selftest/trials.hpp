#pragma once

// The calls that a self-test makes of an op, from the samples in its row.

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/ops/table/table.hpp>

#include <iosfwd>

namespace subgrad::detail {

struct Trial {
  enum class Values : uint8_t {
    generic,
    tied,     ///< a few whole numbers, whose sums are exact
    special,  ///< those, with NaNs, infinities and -0 among them
  };

  const OpRow& row;
  Sample sample;
  DType dtype;
  Values values = Values::tied;
  /// Whether the inputs are views with gaps and a negative stride.
  bool strided = false;
  /// The highest derivative that is taken.
  int order = 1;

  /// On the host, and the same each time.
  std::vector<Tensor> inputs() const;
};

std::ostream& operator<<(std::ostream& out, const Trial& trial);

/// Some are calls that the op refuses. No axis is made longer than `max_size`.
void for_each_trial(const OpRow& row, DType dtype, int64_t max_size, FunctionRef<void(const Trial&)> body);

}  // namespace subgrad::detail
