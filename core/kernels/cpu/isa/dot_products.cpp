#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/isa/half.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_loops.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The products of `Few` rows with `Many`, from those two on. Past the last of the many, it is computed again.
template <class Stored, int Few, int Many>
[[gnu::noinline, gnu::flatten]] void add_tile(const DotProducts& p, int64_t first_few, int64_t first_many) {
  using T = Computed<Stored>;
  const T* few[Few];
  const Stored* many[Many];
  for (int f = 0; f < Few; ++f) few[f] = static_cast<const T*>(p.few.data) + (first_few + f) * p.few.pitch;
  for (int m = 0; m < Many; ++m)
    many[m] = static_cast<const Stored*>(p.many.data) + least(first_many + m, p.many.count - 1) * p.many.pitch;

  const int64_t depth = p.depth;
  const int64_t ahead = Many * p.many.pitch;
  const Batch<T> zero(T{0});
  Batch<T> totals[Few][Many];
  for (int i = 0; i < Few * Many; ++i) totals[i / Many][i % Many] = zero;
  // A long row is summed in parts, so that its total does not drift.
  for (int64_t at = 0; at < depth;) {
    Batch<T> sums[Few][Many];
#pragma GCC unroll 16
    for (int i = 0; i < Few * Many; ++i) sums[i / Many][i % Many] = zero;
    const auto add = [&](int64_t from, auto keep) {
      Batch<T> factors[Many];
#pragma GCC unroll 4
      for (int m = 0; m < Many; ++m) factors[m] = keep(load_widened(many[m] + from));
#pragma GCC unroll 4
      for (int f = 0; f < Few; ++f) {
        const Batch<T> x = keep(load(few[f] + from));
#pragma GCC unroll 4
        for (int m = 0; m < Many; ++m) sums[f][m] = mul_add(x, factors[m], sums[f][m]);
      }
    };
    const auto whole = [](Batch<T> x) { return x; };
    constexpr int64_t line = 64 / sizeof(Stored);
    const int64_t stop = least(depth, at + 256 * lanes<T>);
    for (; at + line <= stop; at += line) {
#pragma GCC unroll 4
      for (int m = 0; m < Many; ++m) __builtin_prefetch(many[m] + ahead + at);
#pragma GCC unroll 1
      for (int64_t within = 0; within < line; within += lanes<T>) add(at + within, whole);
    }
    for (; at + lanes<T> <= stop; at += lanes<T>) add(at, whole);
    if (at < stop) {
      // The last vector overlaps the one before it.
      const Mask<T> counted = Mask<T>::first(lanes<T> - (stop - at));
      add(stop - lanes<T>, [&](Batch<T> x) { return counted.select(zero, x); });
      at = stop;
    }
#pragma GCC unroll 16
    for (int i = 0; i < Few * Many; ++i) totals[i / Many][i % Many] += sums[i / Many][i % Many];
  }

  for (int f = 0; f < Few; ++f) {
    T* const out = static_cast<T*>(p.out) + (first_few + f) * p.few.out_step + first_many * p.many.out_step;
    for (int m = 0; m < least(Many, p.many.count - first_many); ++m)
      out[m * p.many.out_step] += first_lane(fold_lanes<Sum>(totals[f][m]));
  }
}

template <class Stored>
void add_all(const DotProducts& p) {
  // Twelve of the many stay in the cache while the few take their turns.
  for (int64_t first = 0; first < p.many.count; first += 12) {
    const int64_t last = least(first + 12, p.many.count);
    for (int64_t few = 0; few < p.few.count; few += 3) {
      const int64_t left = p.few.count - few;
      const auto tile = left == 1   ? add_tile<Stored, 1, 4>
                        : left == 2 ? add_tile<Stored, 2, 4>
                                    : add_tile<Stored, 3, 3>;
      for (int64_t many = first; many < last; many += left < 3 ? 4 : 3) tile(p, few, many);
    }
  }
}

}  // namespace

template <>
void add_dot_products<this_isa>(const DotProducts& products) {
  if (products.dtype_of_many == DType::bfloat16) return add_all<BFloat16>(products);
  if (products.dtype_of_many == DType::float16) return add_all<Float16>(products);
  products.dtype_of_many == DType::float32 ? add_all<float>(products) : add_all<double>(products);
}

}  // namespace subgrad::detail::kernels::cpu
