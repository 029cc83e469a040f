#pragma once

// The steps that branch or loop. Only graphs have them: they are not in the op table, and run as calls of its ops.

#include <subgrad/ops/table/table.hpp>

namespace subgrad::detail {

/// The step that takes `[condition, then, else]`. A graph computes only the one of those two that it gives.
inline constexpr std::string_view if_step = "if";
/// The position of that input.
size_t chosen_input(const Tensor& condition);

/// The row of `if`, or of `recurrent`, which is one direction of an RNN, a GRU or an LSTM. Null for any other name.
const OpRow* find_control_step(std::string_view name);

}  // namespace subgrad::detail
