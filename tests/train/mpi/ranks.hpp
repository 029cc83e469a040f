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

/// The `path` of rank 0, so that all use one file.
inline std::string path_of_root(const mpi::Group& group, const std::string& path) {
  const auto letters =
      mpi::broadcast(group, tensor(std::vector<uint8_t>(path.begin(), path.end()))).to_vector<uint8_t>();
  return {letters.begin(), letters.end()};
}

inline Verdict is_same_on_all_ranks(const mpi::Group& group, const Tensor& x) {
  return same(detach(x), mpi::broadcast(group, detach(x), group.size() - 1));
}

}  // namespace subgrad::test
