#pragma once

#include <subgrad/core/base/isa.hpp>
#include <subgrad/core/kernels/array.hpp>

namespace subgrad::detail::kernels {

/// A place in the Philox4x32-10 stream of a seed, in blocks of 128 bits.
struct Stream {
  uint64_t seed;
  uint64_t block;
};

/// How many blocks filling `out` uses: an element takes 64 bits if it is float64 or an integer, and else 32.
int64_t random_blocks(const Array& out);

// Each fills the contiguous `out`. An element depends only on the stream and on its own index.

void fill_uniform(const Array& out, Stream stream);
void fill_normal(const Array& out, Stream stream);
/// True with a `probability` above 0, into bool.
void fill_bernoulli(const Array& out, Stream stream, double probability);
/// Integers from `low` to `low + range - 1`, into int64.
void fill_integers(const Array& out, Stream stream, int64_t low, uint64_t range);
/// The numbers from 0 up in random order, into an int64 vector. Here an element depends on all the others.
void fill_permutation(const Array& out, Stream stream);

/// Writes four words for each of `count` blocks.
template <Isa>
void philox_blocks(uint32_t* words, Stream stream, int64_t count);

}  // namespace subgrad::detail::kernels
