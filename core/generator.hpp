#pragma once

#include <cstdint>

namespace subgrad {

/// A place in the random stream of a seed. The generator is counter-based, so this is its whole state.
struct RandomState {
  uint64_t seed = 0;
  uint64_t position = 0;

  friend bool operator==(const RandomState&, const RandomState&) = default;
};

/// Restarts the process's one random stream. A program that never calls this uses seed 0.
void manual_seed(uint64_t seed);
RandomState random_state();
void set_random_state(RandomState state);

namespace detail {

/// When set, this thread draws from here and leaves the process's stream alone.
inline thread_local constinit RandomState* private_stream = nullptr;

/// Moves the stream on by `blocks` of 128 random bits, and returns where they start.
RandomState reserve_random_blocks(int64_t blocks);

}  // namespace detail
}  // namespace subgrad
