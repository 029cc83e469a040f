// The prelude for NVRTC. With opencl.cl, it holds all that differs between the two languages.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
#define HAS_FLOAT64

#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP_SIZE)
#define INLINE __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define BARRIER() __syncthreads()
#define WARP_BARRIER() __syncwarp()
#define LOCAL_ID ((int)threadIdx.x)
#define GROUP_ID ((idx)blockIdx.x)

#define f32_from_bits(x) __uint_as_float((u32)(x))
#define f32_bits(x) __float_as_uint(x)
#define f64_from_bits(x) __longlong_as_double((i64)(x))
#define f64_bits(x) ((u64)__double_as_longlong(x))
#define u32_high_product(x, y) __umulhi(x, y)
#define u64_high_product(x, y) __umul64hi(x, y)

// Single instructions for functions of common.cl.
#define HAS_FLOAT16_CONVERSIONS
INLINE f32 f16_to_f32(u16 x) {
  f32 y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}
INLINE u16 f32_to_f16(f32 x) {
  u16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
#if __CUDA_ARCH__ >= 800
#define HAS_NEWER_INSTRUCTIONS
INLINE u16 f32_to_bf16(f32 x) {
  u16 y;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
INLINE f32 f32_lesser(f32 x, f32 y) {
  f32 z;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(z) : "f"(x), "f"(y));
  return z;
}
INLINE f32 f32_greater(f32 x, f32 y) {
  f32 z;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(z) : "f"(x), "f"(y));
  return z;
}
#endif

#define u32_ones(x) __popc(x)
// It is within 2 ULP, and gives 0 for a subnormal.
INLINE f32 quick_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
// The compiler may split a plain assignment of a vector into narrow stores.
#define store_whole(address, value) __stwb(address, value)
#define ALIGNED(bytes) __align__(bytes)
#define UNROLL _Pragma("unroll")

// The word of another lane of the warp. `exchange` is for the twin in opencl.cl.
#define SHUFFLED_LANES 32
#define DECLARE_EXCHANGE u32* const exchange = 0
#define word_of_lane(exchange, word, lane) __shfl_sync(0xffffffffu, word, lane)
