#pragma once

// Seeded inputs for property tests. None of them draws from the library's own random stream.

#include <iosfwd>
#include <span>

#include "support/values.hpp"

namespace subgrad::test {

/// What the elements of an input are like.
enum class Fill : uint8_t {
  ties,      ///< whole numbers from -2 to 2, and zeros of both signs
  distinct,  ///< no two alike, as far as the dtype has the room
  noise,     ///< floats from -4 to 4 that use every bit; integers over their whole range
  specials,  ///< ties, with NaNs, infinities or the limits of an integer dtype among them
  limits,    ///< specials, and also the largest and the smallest floats
};
inline constexpr std::array all_fills{Fill::ties, Fill::distinct, Fill::noise, Fill::specials, Fill::limits};

/// How the elements lie in memory. The gaps between them hold a value that would spoil any result.
enum class Placement : uint8_t { dense, permuted, flipped, stepped, offset, broadcast };
inline constexpr std::array all_placements{Placement::dense,   Placement::permuted, Placement::flipped,
                                           Placement::stepped, Placement::offset,   Placement::broadcast};

/// The same values under other strides, but for `broadcast`, which repeats the first slice along the first axis.
Tensor placed(const Tensor& x, Placement placement);

/// A source of inputs that gives the same ones on every platform.
class Draw {
 public:
  explicit Draw(uint64_t seed) : state_(seed) {}

  uint64_t bits();
  /// From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high);
  /// From 0 to short of 1.
  double unit();
  bool coin() { return between(0, 1) == 1; }
  template <class List>
  auto one_of(const List& list) {
    return list[between(0, std::ssize(list) - 1)];
  }

  /// A contiguous tensor.
  Tensor tensor(const Shape& shape, DType dtype, Fill fill);
  /// The same, under a random placement half of the time.
  Tensor strided(const Shape& shape, DType dtype, Fill fill);
  /// A second operand for `x`: of its dtype, and of its shape or one that broadcasts to it.
  Tensor partner(const Tensor& x, Fill fill);
  /// Integers from `low` to `high`, both included.
  Tensor integers(const Shape& shape, int64_t low, int64_t high, DType dtype = DType::int64);

 private:
  uint64_t state_;
};

/// 0 to 17, and the neighbours of each vector width and block size up to `limit`.
std::vector<int64_t> edge_lengths(int64_t limit = 65536);

/// An input, and the axes to reduce. A scan runs along the first of them.
struct Trial {
  Tensor x;
  Ints axes;
  /// For whatever else the test needs.
  Draw& draw;
};
/// Prints what it takes to repeat a trial.
std::ostream& operator<<(std::ostream& out, const Trial& trial);

/// Runs `body` on inputs with every edge length as a row, a column and a count of either, and on random shapes.
/// Small shapes come in all of `dtypes`, dense and strided; large ones take turns.
void for_each_trial(std::span<const DType> dtypes, std::span<const Fill> fills,
                    detail::FunctionRef<void(const Trial&)> body);

}  // namespace subgrad::test
