// The prelude for OpenCL C 1.2. With cuda.cl, it holds all that differs between the two languages.

// A tie is found by comparing values, so each must have the same bits wherever it is computed.
#pragma OPENCL FP_CONTRACT OFF

typedef char i8;
typedef uchar u8;
typedef short i16;
typedef ushort u16;
typedef int i32;
typedef uint u32;
typedef long i64;
typedef ulong u64;
typedef float f32;
#ifdef HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif

#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
// Where a function that gets a SHARED array is not inlined, PoCL 3.1 lets work-groups share that array.
#define INLINE static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define WARP_BARRIER() BARRIER()
#define LOCAL_ID ((int)get_local_id(0))
#define GROUP_ID ((idx)get_group_id(0))

#define f32_from_bits(x) as_float((u32)(x))
#define f32_bits(x) as_uint(x)
#define f64_from_bits(x) as_double((u64)(x))
#define f64_bits(x) as_ulong(x)
#define u32_high_product(x, y) mul_hi(x, y)
#define u64_high_product(x, y) mul_hi(x, y)
#define u32_ones(x) popcount(x)
#define quick_exp2(x) exp2(x)
#define store_whole(address, value) (*(address) = (value))
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
// A driver for a CPU can take minutes to compile unrolled code between barriers, and gains nothing from it.
#ifdef IS_GPU
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("nounroll")
#endif

// The word of another lane of the warp, which is 32 neighbouring items. OpenCL 1.2 has no shuffles, so the words pass
// through local memory, and every item of the group must get here together.
// No two lanes exchange words without a barrier.
#define SHUFFLED_LANES 1
#define DECLARE_EXCHANGE SHARED u32 exchange[GROUP_SIZE]
INLINE u32 word_of_lane(LOCAL u32* exchange, u32 word, int lane) {
  exchange[LOCAL_ID] = word;
  BARRIER();
  const u32 theirs = exchange[(LOCAL_ID & ~31) + (lane & 31)];
  BARRIER();
  return theirs;
}
