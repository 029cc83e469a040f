#pragma once

// Seeded inputs. None of them draws from the library's random stream, and they are the same on every platform.

#include <subgrad/core/tensor.hpp>

#include <array>
#include <vector>

namespace subgrad::detail {

/// What the elements of an input are like.
enum class Fill : uint8_t {
  ties,      ///< whole numbers from -2 to 2, and zeros of both signs
  distinct,  ///< no two alike, as far as the dtype has the room
  noise,     ///< floats from -4 to 4 that use every bit; integers over their whole range
  specials,  ///< ties, with NaNs, infinities or the limits of an integer dtype among them
  limits,    ///< specials, and also the largest and the smallest floats
};

/// Values that kernels get wrong. The first five are strewn among the others. A dtype that lacks them gets its limits.
enum class Hard : uint8_t {
  nan,
  infinities,
  signed_zeros,
  subnormals,
  limits,  ///< with their neighbours, and the powers of two at which a narrower type gives out
  offset,  ///< a large number is added to all
  scaled,  ///< all are multiplied by one large or small number
  spread,  ///< each is multiplied by one of its own
  edges,   ///< each is an infinity, a limit, or from -2 to 2, so that two inputs meet in every pair of those
};
inline constexpr std::array hard_names{"nan",    "infinities", "signed_zeros", "subnormals", "limits",
                                       "offset", "scaled",     "spread",       "edges"};

/// How the elements lie in memory. The gaps between them hold a value that would spoil any result.
enum class Placement : uint8_t { dense, permuted, flipped, stepped, offset, broadcast };

/// The same values under other strides, but for `broadcast`, which repeats the first slice along the first axis.
Tensor placed(const Tensor& x, Placement placement);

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
  /// A contiguous copy of `x` with such values. If they are strewn, `each_one` asks for all that there is room for.
  Tensor hardened(const Tensor& x, Hard kind, bool each_one = false);

 private:
  uint64_t state_;
};

/// 0 to 17, and the neighbours of each vector width and block size up to `limit`.
std::vector<int64_t> edge_lengths(int64_t limit = 65536);

}  // namespace subgrad::detail
