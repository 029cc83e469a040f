#pragma once

// Every rank runs every test, so inputs are drawn whole on each, from one seed.

#include <subgrad/mpi.hpp>

#include "support/support.hpp"

namespace subgrad::test {

/// Runs `body` with whole messages, and again with messages of three float64 numbers.
inline void on_all_ranks(const std::function<void(const mpi::Group&)>& body) {
  for (const int64_t bytes : {mpi::RunOptions().max_message_bytes, int64_t{24}}) {
    CAPTURE(bytes);
    mpi::run(body, {.timeout_seconds = 60, .max_message_bytes = bytes});
  }
}

inline Verdict is_same_on_all_ranks(const mpi::Group& group, const Tensor& x) {
  return same(detach(x), mpi::broadcast(group, detach(x), group.size() - 1));
}

}  // namespace subgrad::test
