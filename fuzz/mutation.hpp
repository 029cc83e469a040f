#pragma once

// Changing bytes at random mostly breaks a file's syntax, so the mutators change whole numbers and words.

#include <array>
#include <cstddef>
#include <cstdint>
#include <random>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace fuzz {

class Rng {
 public:
  explicit Rng(unsigned seed) : engine_(seed) {}

  size_t below(size_t bound) { return engine_() % bound; }
  template <class List>
  const auto& among(const List& list) {
    return list[below(std::size(list))];
  }

  /// Mostly a small number, and else one at which some product or sum overflows.
  int64_t integer() {
    if (below(3) != 0) return static_cast<int64_t>(below(9)) - 2;
    if (below(4) == 0) return below(2) == 0 ? INT64_MAX - static_cast<int64_t>(below(2)) : INT64_MIN;
    constexpr std::array powers{4, 5, 6, 7, 10, 13, 16, 20, 30, 31, 32, 40, 52, 58, 62};
    return ((int64_t{1} << among(powers)) + static_cast<int64_t>(below(3)) - 1) * (below(6) == 0 ? -1 : 1);
  }

 private:
  std::mt19937 engine_;
};

}  // namespace fuzz
