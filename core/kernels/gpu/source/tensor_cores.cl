// Products of half types on the tensor cores of NVIDIA's cards, with sums in float32. The type is bfloat16 if BRAIN is
// defined, and else float16. Each instruction has a portable twin, so that the same kernels can be tested anywhere.
//
// A warp holds 16 rows of a matrix in its registers. Lane l has rows l / 4 and l / 4 + 8, and of every 8 columns, the
// two from 2 (l % 4) on. Such a pair is one word of halves or two floats, and pair i is in row i % 2 and chunk i / 2.
//
// The other factor is a tile of TILE rows in local memory. It is cut into panels of 8 chunks, and each row of a panel
// has its chunks in another order, so that neither a row nor a column of chunks has two in one bank.

// The tiles must fit the 48 KB of local memory that a card gives, or the 32 KB of the twins.
#if __CUDA_ARCH__ >= 800
#define TILE (WIDTH <= 64 ? 64 : 32)
#else
#define TILE (WIDTH <= 96 ? 32 : 16)
#endif

#define LANE (LOCAL_ID & 31)

/// Eight halves, or four floats.
typedef struct ALIGNED(16) {
  u32 words[4];
} Chunk;

INLINE int place_in_tile(int row, int chunk) { return ((chunk >> 3) * TILE + row) * 8 + ((chunk ^ row) & 7); }

#ifdef BRAIN
#define HALF "bf16"
#define widened(x) bf16_to_f32((u16)(x))
#define narrowed(x) f32_to_bf16(x)
#else
#define HALF "f16"
#define widened(x) f16_to_f32((u16)(x))
#define narrowed(x) f32_to_f16(x)
#endif

#if __CUDA_ARCH__ >= 800

/// Whether some warps may leave out work that holds the functions below.
#define WARPS_MAY_PART 1
// The compiler must leave registers for RESIDENT groups on a multiprocessor.
#define TENSOR_KERNEL extern "C" __global__ void __launch_bounds__(GROUP_SIZE, RESIDENT)

INLINE u32 address_of(const Chunk* local) { return (u32)__cvta_generic_to_shared(local); }

INLINE u32 pair_of(f32 low, f32 high) {
  u32 pair;
  asm("cvt.rn." HALF "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

/// Starts to copy a chunk, or to write zeros if it is not `present`.
INLINE void start_copy(Chunk* to, const Chunk* from, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address_of(to)), "l"(from), "r"(present ? 16 : 0)
               : "memory");
}

/// Waits for this item's copies.
INLINE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// Loads four matrices of 8 by 8, or their transposes. Lane l names the place of row l % 8 of matrix l / 8.
INLINE void load_matrices(u32* exchange, u32* pairs, const Chunk* tile, int place, bool transposed) {
#define LOAD_MATRICES(how)                                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])          \
               : "r"(address_of(tile + place))                                           \
               : "memory")
  if (transposed) LOAD_MATRICES(".trans");
  if (!transposed) LOAD_MATRICES("");
}

/// c [16, 8] += a [16, 16] times the transpose of b [8, 16].
INLINE void multiply_matrices(u32* exchange, f32* c, const u32* a, const u32* b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." HALF "." HALF
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
               "{%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

#else

// The twins pass words through local memory, so the whole group must reach them together. With so many barriers, PoCL
// takes far longer to optimize a kernel than to run it.
#define WARPS_MAY_PART 0
#undef UNROLL
#define UNROLL
#define TENSOR_KERNEL KERNEL __attribute__((optnone, noinline))

#define pair_of(low, high) ((u32)narrowed(low) | (u32)narrowed(high) << 16)
#define finish_copies()

INLINE void start_copy(LOCAL Chunk* to, GLOBAL const Chunk* from, bool present) {
  EACH(i, 4) to->words[i] = present ? from->words[i] : 0;
}

INLINE void load_matrices(LOCAL u32* exchange, u32* pairs, LOCAL const Chunk* tile, int place, bool transposed) {
  EACH(i, 8) {
    const int down = LANE / 4, across = LANE % 4 * 2 + i % 2;
    const int row = word_of_lane(exchange, place, i / 2 * 8 + (transposed ? across : down));
    const int column = transposed ? down : across;
    const u32 element = tile[row].words[column / 2] >> column % 2 * 16 & 0xffff;
    pairs[i / 2] = i % 2 == 0 ? element : pairs[i / 2] | element << 16;
  }
}

INLINE void multiply_matrices(LOCAL u32* exchange, f32* c, const u32* a, const u32* b) {
  EACH(i, 32) {
    const int at = i / 8, chunk = i / 4 % 2, holder = i % 4;
    const u32 x = word_of_lane(exchange, a[2 * chunk + at / 2], LANE / 4 * 4 + holder);
    const u32 y = word_of_lane(exchange, b[chunk], (LANE % 4 * 2 + at % 2) * 4 + holder);
    c[at] = fma(widened(x >> 16), widened(y >> 16), fma(widened(x), widened(y), c[at]));
  }
}

#endif

// Below, b is the WIDTH columns of the tile from chunk `first` on.

/// c [16, TILE] = a [16, WIDTH] times the transpose of b.
INLINE void find_dots(LOCAL u32* exchange, f32* c, const u32* a, LOCAL const Chunk* tile, int first) {
  EACH(i, TILE / 2) c[i] = 0;
  EACH(k, WIDTH / 16) EACH(n, TILE / 16) {
    const int place = place_in_tile((LANE & 7) + (LANE >> 4) * 8, first + 2 * k + (LANE >> 3 & 1));
    u32 b[4];
    load_matrices(exchange, b, tile + place_in_tile(16 * n, 0), place, false);
    EACH(i, 2) multiply_matrices(exchange, c + 8 * n + 4 * i, a + 4 * k, b + 2 * i);
  }
}

/// c [16, WIDTH] += a [16, TILE] times b.
INLINE void add_product(LOCAL u32* exchange, f32* c, const u32* a, LOCAL const Chunk* tile, int first) {
  EACH(k, TILE / 16) EACH(n, WIDTH / 16) {
    const int place = place_in_tile(LANE & 15, first + 2 * n + (LANE >> 4));
    u32 b[4];
    load_matrices(exchange, b, tile + place_in_tile(16 * k, 0), place, true);
    EACH(i, 2) multiply_matrices(exchange, c + 8 * n + 4 * i, a + 4 * k, b + 2 * i);
  }
}
