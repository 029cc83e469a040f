// Fills COUNT elements from the stream of cpu/random.cpp. A work-item makes one block of 128 bits, and the 2 or 4
// elements that come from it.

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
INLINE void philox(u32* words, u64 seed, u64 block) {
  u32 a = (u32)block, b = (u32)(block >> 32), c = 0, d = 0;
  for (u32 round = 0; round < 10; ++round) {
    const u32 next_a = u32_high_product(0xCD9E8D57u, c) ^ b ^ ((u32)seed + round * 0x9E3779B9u);
    const u32 next_c = u32_high_product(0xD2511F53u, a) ^ d ^ ((u32)(seed >> 32) + round * 0xBB67AE85u);
    b = 0xCD9E8D57u * c;
    d = 0xD2511F53u * a;
    a = next_a;
    c = next_c;
  }
  words[0] = a;
  words[1] = b;
  words[2] = c;
  words[3] = d;
}

// The random bits of element k of the block.
INLINE u64 bits_for(const u32* words, int k) {
  return PER_BLOCK == 4 ? words[k] : (u64)words[2 * k + 1] << 32 | words[2 * k];
}

#if T_IS_FLOAT
// Uniform on [0, 1), from the `count` highest bits.
INLINE T fraction(u64 bits, int count) { return (T)(bits >> (128 / PER_BLOCK - count)) / (T)((u64)1 << count); }

// Box and Muller's transform, which makes a pair of elements from the bits of both.
INLINE T normal(const u32* words, int k) {
  const int count = T_BITS == 32 ? 24 : PER_BLOCK == 4 ? 32 : 53;
  const T radius = sqrt(-2 * log(1 - fraction(bits_for(words, k & ~1), count)));
  const T angle = 2 * REAL(3.141592653589793) * fraction(bits_for(words, k | 1), count);
  return radius * (k & 1 ? sin(angle) : cos(angle));
}
#endif

KERNEL KERNEL_NAME(PARAMETERS) {
  u32 words[4];
  philox(words, (u64)SEED, (u64)FIRST_BLOCK + (u64)GLOBAL_ID);
  for (int k = 0; k < PER_BLOCK; ++k) {
    const idx i = GLOBAL_ID * PER_BLOCK + k;
    if (i >= COUNT) return;
    const u64 bits = bits_for(words, k);
    const T value = EXPRESSION;
    WRITE(i, value);
  }
}
