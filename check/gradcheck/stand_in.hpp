#pragma once

// Recorded ops know nothing of a value that reached them by a side door: `item()`, `variable()`, or a custom op's
// capture. Only the function itself can show that, so it is called with each variable moved in turn.

#include <subgrad/check/gradcheck/recording.hpp>

namespace subgrad::detail::checker {

/// Throws `Stop` unless the recorded ops follow the function as each of the varied `arguments`, on which they were
/// recorded, moves. Those are written to, and left with their bits and versions as they were.
void require_stand_in(const Recording& recording, const Problem& problem, const Tensors& arguments,
                      bool with_gradients);

}  // namespace subgrad::detail::checker
