#pragma once

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/base/scoped_value.hpp>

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

/// Until the end of the scope, this thread draws from a stream of its own.
class PrivateStream {
 public:
  explicit PrivateStream(RandomState start = {}) : state_(start) {}

  uint64_t position() const { return state_.position; }

 private:
  RandomState state_;
  ScopedValue<RandomState*> in_use_{private_stream, &state_};
};

using RandomSource = FunctionRef<RandomState(int64_t blocks)>;

/// When set, it answers this thread's calls of `reserve_random_blocks`. Other threads may draw between any two of
/// those, so to repeat them it takes a list of the answers, and not just the state before the first.
inline thread_local constinit const RandomSource* random_source = nullptr;

/// Moves the stream on by `blocks` of 128 random bits, and returns where they start.
RandomState reserve_random_blocks(int64_t blocks);

}  // namespace detail
}  // namespace subgrad
