#include <subgrad/core/kernels/cpu/random/random.hpp>

namespace subgrad::detail::kernels::cpu {

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). The compiler vectorises it across blocks.
template <>
void philox_blocks<Isa::SUBGRAD_THIS_ISA>(uint32_t* words, Stream stream, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t block = stream.block + static_cast<uint64_t>(i);
    auto a = static_cast<uint32_t>(block);
    auto b = static_cast<uint32_t>(block >> 32);
    uint32_t c = 0;
    uint32_t d = 0;
#pragma GCC unroll 10
    for (uint32_t round = 0; round < 10; ++round) {
      const uint64_t first = uint64_t{0xD2511F53} * a;
      const uint64_t second = uint64_t{0xCD9E8D57} * c;
      a = static_cast<uint32_t>(second >> 32) ^ b ^ (static_cast<uint32_t>(stream.seed) + round * 0x9E3779B9U);
      b = static_cast<uint32_t>(second);
      c = static_cast<uint32_t>(first >> 32) ^ d ^ (static_cast<uint32_t>(stream.seed >> 32) + round * 0xBB67AE85U);
      d = static_cast<uint32_t>(first);
    }
    words[4 * i] = a;
    words[4 * i + 1] = b;
    words[4 * i + 2] = c;
    words[4 * i + 3] = d;
  }
}

}  // namespace subgrad::detail::kernels::cpu
