#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>
#include <subgrad/core/kernels/cpu/random/random.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace subgrad::detail::kernels::cpu {
namespace {

int64_t words_per_element(DType dtype) { return 4 / elements_per_block(dtype); }

uint64_t wide_word(const uint32_t* words, int64_t i) { return uint64_t{words[2 * i + 1]} << 32 | words[2 * i]; }

/// Uniform on [0, 1), from the 53 high bits.
double wide_fraction(const uint32_t* words, int64_t i) {
  return static_cast<double>(wide_word(words, i) >> 11) * 0x1p-53;
}

/// Scales 64 random bits to an integer below `range`.
uint64_t below(uint64_t range, uint64_t bits) {
  return static_cast<uint64_t>(static_cast<__uint128_t>(bits) * range >> 64);
}

/// Fills `out` a tile at a time: `draw(values, words, count)` turns random words into values of type `T`.
template <class T, class Draw>
void fill_by_tiles(const Array& out, Stream stream, int64_t cost, Draw draw) {
  const int64_t total = out.layout->numel();
  const int64_t words_each = words_per_element(out.dtype);
  parallel_for(ceil_div(total, tile_elements), cost * tile_elements, [&](int64_t begin, int64_t end) {
    uint32_t words[2 * tile_elements];
    T values[tile_elements];
    for (int64_t first = begin * tile_elements; first < end * tile_elements; first += tile_elements) {
      const int64_t count = std::min(tile_elements, total - first);
      const Stream here{stream.seed, stream.block + static_cast<uint64_t>(first * words_each / 4)};
      on_active_isa([&](auto isa) { philox_blocks<isa>(words, here, ceil_div(count * words_each, 4)); });
      draw(values, words, count);
      transfer(Tile::dense(out.data + first * item_size(out.dtype), out.dtype, 1, count),
               Tile::dense(reinterpret_cast<std::byte*>(values), dtype_of<T>, 1, count));
    }
  });
}

void fill_uniform(const Array& out, Stream stream) {
  if (out.dtype == DType::float64) {
    return fill_by_tiles<double>(out, stream, 8, [](double* values, const uint32_t* words, int64_t count) {
      for (int64_t i = 0; i < count; ++i) values[i] = wide_fraction(words, i);
    });
  }
  // No more bits than the dtype holds, or rounding could reach 1.
  const int bits = traits_of(out.dtype).digits;
  const float scale = std::ldexp(1.F, -bits);
  fill_by_tiles<float>(out, stream, 4, [=](float* values, const uint32_t* words, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      values[i] = static_cast<float>(static_cast<int32_t>(words[i] >> (32 - bits))) * scale;
  });
}

void fill_normal(const Array& out, Stream stream) {
  const bool wide = words_per_element(out.dtype) == 2;
  // Box and Muller's transform, by the C library: vector math would give other values on each ISA.
  fill_by_tiles<double>(out, stream, 64, [=](double* values, const uint32_t* words, int64_t count) {
    const auto fraction = [&](int64_t i) { return wide ? wide_fraction(words, i) : words[i] * 0x1p-32; };
    for (int64_t i = 0; i < count; i += 2) {
      const double radius = std::sqrt(-2 * std::log(1 - fraction(i)));
      const double angle = 2 * std::numbers::pi * fraction(i + 1);
      values[i] = radius * std::cos(angle);
      values[i + 1] = radius * std::sin(angle);
    }
  });
}

void fill_bernoulli(const Array& out, Stream stream, double probability) {
  const auto last = static_cast<uint32_t>(std::ceil(probability * 0x1p32) - 1);
  fill_by_tiles<bool>(out, stream, 4, [=](bool* values, const uint32_t* words, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values[i] = words[i] <= last;
  });
}

void fill_integers(const Array& out, Stream stream, int64_t low, uint64_t range) {
  fill_by_tiles<int64_t>(out, stream, 8, [=](int64_t* values, const uint32_t* words, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      values[i] = static_cast<int64_t>(static_cast<uint64_t>(low) + below(range, wide_word(words, i)));
  });
}

void fill_permutation(const Array& out, Stream stream) {
  // Fisher and Yates's shuffle, from the inside out: each element holds its random bits until its turn comes.
  spend_work(out.layout->numel(), 32);  // each swap may miss the cache
  fill_integers(out, stream, 0, UINT64_MAX);
  auto* const order = reinterpret_cast<uint64_t*>(out.data);
  for (uint64_t i = 0; i < static_cast<uint64_t>(out.layout->numel()); ++i) {
    const uint64_t other = below(i + 1, order[i]);
    order[i] = order[other];
    order[other] = i;
  }
}

}  // namespace

void fill_random(const Random& random, const Array& out) {
  switch (random.distribution) {
    case Distribution::uniform:
      return fill_uniform(out, random.stream);
    case Distribution::normal:
      return fill_normal(out, random.stream);
    case Distribution::bernoulli:
      return fill_bernoulli(out, random.stream, random.probability);
    case Distribution::integers:
      return fill_integers(out, random.stream, random.low, random.range);
    case Distribution::permutation:
      return fill_permutation(out, random.stream);
  }
}

}  // namespace subgrad::detail::kernels::cpu
