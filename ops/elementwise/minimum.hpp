#pragma once

#include <subgrad/ops/operand.hpp>
#include <subgrad/ops/ties.hpp>

#include <optional>

namespace subgrad {

struct MinimumOptions {
  Ties ties = Ties::split;
  /// Places the operand of lower rank to start at this axis of the other, as Paddle does. -1 is NumPy's alignment.
  std::optional<int64_t> axis = std::nullopt;
};

/// The smaller element of each pair. A NaN wins, and -0 is below +0.
Tensor minimum(const Operand& x, const Operand& y, const MinimumOptions& options = {});
/// The larger element of each pair. A NaN wins, and +0 is above -0.
Tensor maximum(const Operand& x, const Operand& y, const MinimumOptions& options = {});

}  // namespace subgrad
