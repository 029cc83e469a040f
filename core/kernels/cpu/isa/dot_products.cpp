#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/isa/half.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/linalg/gemm_loops.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The products of `Few` rows with `Many` that lie `apart`, from those two on. Past the last of the many, it is
/// computed again.
template <class Stored, int Few, int Many>
[[gnu::noinline, gnu::flatten]] void add_tile(const DotProducts& p, int64_t first_few, int64_t first_many,
                                              int64_t apart) {
  using T = Computed<Stored>;
  const T* few[Few];
  const Stored* many[Many];
  for (int f = 0; f < Few; ++f) few[f] = static_cast<const T*>(p.few.data) + (first_few + f) * p.few.pitch;
  for (int m = 0; m < Many; ++m)
    many[m] = static_cast<const Stored*>(p.many.data) + least(first_many + m * apart, p.many.count - 1) * p.many.pitch;

  const int64_t depth = p.depth;
  const Batch<T> zero(T{0});
  Batch<T> totals[Few][Many];
  for (int i = 0; i < Few * Many; ++i) totals[i / Many][i % Many] = zero;
  // A long row is summed in parts, so that its total does not drift.
  for (int64_t at = 0; at < depth;) {
    Batch<T> sums[Few][Many];
#pragma GCC unroll 16
    for (int i = 0; i < Few * Many; ++i) sums[i / Many][i % Many] = zero;
    const auto add_terms = [&](int64_t from, auto keep, auto read) {
      Batch<T> x[Few];
#pragma GCC unroll 4
      for (int f = 0; f < Few; ++f) x[f] = keep(load(few[f] + from));
#pragma GCC unroll 8
      for (int m = 0; m < Many; ++m) {
        const Batch<T> factor = keep(read(many[m]));
#pragma GCC unroll 4
        for (int f = 0; f < Few; ++f) sums[f][m] = mul_add(x[f], factor, sums[f][m]);
      }
    };
    const auto add = [&](int64_t from, auto keep) {
      add_terms(from, keep, [&](const Stored* row) { return load_widened(row + from); });
    };
    const auto whole = [](Batch<T> x) { return x; };
    constexpr int64_t line = 64 / sizeof(Stored);
    const int64_t stop = least(depth, at + 256 * lanes<T>);
    for (; at + line <= stop; at += line) {
#pragma GCC unroll 8
      for (int m = 0; m < Many; ++m) __builtin_prefetch(many[m] + at + 8 * line);
      if constexpr (std::is_same_v<Stored, BFloat16>) {
#pragma GCC unroll 1
        for (int64_t pair = 0; pair < line / 2; pair += lanes<T>) {
          const auto words = [&](const Stored* row) {
            return load(reinterpret_cast<const float*>(row + at + 2 * pair));
          };
          add_terms(at + pair, whole, [&](const Stored* row) { return first_of_pairs(words(row)); });
          add_terms(at + pair + line / 2, whole, [&](const Stored* row) { return second_of_pairs(words(row)); });
        }
      } else {
#pragma GCC unroll 1
        for (int64_t within = 0; within < line; within += lanes<T>) add(at + within, whole);
      }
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
    for (int m = 0; m < Many && first_many + m * apart < p.many.count; ++m)
      out[m * apart * p.many.out_step] += first_lane(fold_lanes<Sum>(totals[f][m]));
  }
}

template <class Stored>
void add_all(const DotProducts& p) {
  // The many are read as a few long streams, which is what the processor fetches best. Each row stays in the cache
  // while the few take their turns.
  const int64_t streams = p.few.count == 1 ? 6 : 3;
  const int64_t apart = (p.many.count + streams - 1) / streams;
  for (int64_t many = 0; many < apart; ++many) {
    for (int64_t few = 0; few < p.few.count; few += 3) {
      const int64_t left = p.few.count - few;
      const auto tile = streams == 6 ? add_tile<Stored, 1, 6>
                        : left == 1  ? add_tile<Stored, 1, 3>
                        : left == 2  ? add_tile<Stored, 2, 3>
                                     : add_tile<Stored, 3, 3>;
      tile(p, few, many, apart);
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
