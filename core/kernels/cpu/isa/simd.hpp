#pragma once

// What the loops need beyond xsimd 8.1: lane shuffles and changes of width. It is written with the
// compiler's vector extensions on a batch's register, which works with every xsimd and every ISA.
//
// The files of this folder are compiled once for each ISA, into a namespace named after it. They must not leave a copy
// of any other inline function behind: see cmake/kernels.cmake.

#include <subgrad/core/base/dtype.hpp>
#include <subgrad/core/base/isa.hpp>

#include <xsimd/xsimd.hpp>

#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

#ifdef __aarch64__
// For float, xsimd refines an estimate, as 32-bit Arm must. That is inexact, and wrong at infinity, -0 and subnormals.
namespace xsimd::kernel {
template <>
inline batch<float> div<default_arch>(const batch<float>& a, const batch<float>& b, requires_arch<neon>) noexcept {
  return vdivq_f32(a, b);
}
template <>
inline batch<float> sqrt<default_arch>(const batch<float>& x, requires_arch<neon>) noexcept {
  return vsqrtq_f32(x);
}
}  // namespace xsimd::kernel
#endif

namespace subgrad::detail::kernels::cpu {

inline constexpr Isa this_isa = Isa::SUBGRAD_THIS_ISA;

inline namespace SUBGRAD_THIS_ISA {

template <class T>
using Batch = xsimd::batch<T>;
template <class T>
inline constexpr int64_t lanes = static_cast<int64_t>(Batch<T>::size);
template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();

template <class T, int64_t N>
struct RawVector {
  using Type [[gnu::vector_size(N * sizeof(T))]] = T;
};
template <class T, int64_t N = lanes<T>>
using Raw = typename RawVector<T, N>::Type;

template <class T>
Raw<T> raw(Batch<T> x) {
  return __builtin_bit_cast(Raw<T>, x.data);
}
/// The batch of `T` that has the bits of `x`.
template <class T, class Vector>
Batch<T> from_raw(Vector x) {
  return __builtin_bit_cast(typename Batch<T>::register_type, x);
}

/// Calls `f` with a zero of the C++ type of a floating compute dtype: `[&]<class T>(T) { ... }`.
template <class F>
auto visit_float(DType compute, F f) {
  return compute == DType::float32 ? f(float{}) : f(double{});
}
/// Likewise for all four compute dtypes.
template <class F>
auto visit_compute(DType compute, F f) {
  if (compute == DType::int32) return f(int32_t{});
  return compute == DType::int64 ? f(int64_t{}) : visit_float(compute, f);
}

inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

template <class T>
Batch<T> load(const T* x) {
  return Batch<T>::load_unaligned(x);
}
template <class T>
void store(T* out, Batch<T> x) {
  x.store_unaligned(out);
}

/// a * b + c, rounded once on every ISA but SSE2. xsimd 8.1 does not fuse it for AVX-512.
template <class T>
Batch<T> mul_add(Batch<T> a, Batch<T> b, Batch<T> c) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) {
    return _mm512_fmadd_ps(a, b, c);
  } else {
    return _mm512_fmadd_pd(a, b, c);
  }
#else
  return xsimd::fma(a, b, c);
#endif
}

/// True in the first `count` lanes.
template <class T>
xsimd::batch_bool<T> first_lanes(int64_t count) {
  Raw<T> index{};
  for (int lane = 0; lane < lanes<T>; ++lane) index[lane] = static_cast<T>(lane);
  return from_raw<T>(index) < Batch<T>(static_cast<T>(count));
}

template <class T>
T first_lane(Batch<T> x) {
  return raw(x)[0];
}

/// Lane i of the result is lane `pick(i)` of `a` followed by `b`. `pick` is a lambda without captures.
template <class T, class Pick>
Batch<T> shuffle(Batch<T> a, Batch<T> b, Pick /*pick*/) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return from_raw<T>(__builtin_shufflevector(raw(a), raw(b), static_cast<int>(Pick{}(Lane))...));
  }
  (std::make_integer_sequence<int, lanes<T>>());
}

/// One vector's worth of `Wide`, from memory that holds the narrower or equal `T`.
template <class Wide, class T>
Batch<Wide> load_as(const T* x) {
  Raw<Wide> wide;
  for (int lane = 0; lane < lanes<Wide>; ++lane) wide[lane] = x[lane];
  return from_raw<Wide>(wide);
}
template <class T, class Wide>
void store_as(T* out, Batch<Wide> x) {
  const auto narrow = __builtin_convertvector(raw(x), Raw<T, lanes<Wide>>);
  std::memcpy(out, &narrow, sizeof(narrow));
}

/// The lanes of `x` as `Wide`: one vector of them, or two if `Wide` is twice the size.
template <class Wide, class T>
struct Widened {
  static constexpr int64_t parts = lanes<T> / lanes<Wide>;
  Batch<Wide> part[parts];

  explicit Widened(Batch<T> x) {
    const auto wide = __builtin_convertvector(raw(x), Raw<Wide, lanes<T>>);
    [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      part[0] = from_raw<Wide>(__builtin_shufflevector(wide, wide, Lane...));
      part[parts - 1] = from_raw<Wide>(__builtin_shufflevector(wide, wide, (lanes<T> - lanes<Wide> + Lane)...));
    }
    (std::make_integer_sequence<int, lanes<Wide>>());
  }
};

}  // namespace SUBGRAD_THIS_ISA
}  // namespace subgrad::detail::kernels::cpu
