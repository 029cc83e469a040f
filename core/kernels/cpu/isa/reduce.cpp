#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/isa/permutation.hpp>
#include <subgrad/core/kernels/cpu/memory/cache_tuning.hpp>
#include <subgrad/core/kernels/cpu/reduce/reduce.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The most vectors that are folded one after another before the result moves to the wider total.
constexpr int64_t block_depth = 16;
constexpr int ways = 8;

/// For rows shorter than a vector, whose shuffles keep the processor from reading far ahead by itself.
template <class T>
[[gnu::always_inline]] inline void fetch_next_page(const T* x) {
  __builtin_prefetch(x + 4096 / sizeof(T), 0, 2);
}
template <class T>
Batch<T> load_fetching_ahead(const T* x) {
  fetch_next_page(x);
  return load(x);
}

template <class F, class T>
struct Reducer {
  using B = Batch<T>;
  using Total = typename F::template Total<T>;
  static constexpr int64_t width = lanes<T>;

  static B neutral() { return B(F::template neutral<T>); }

  static void start(void* totals, int64_t count) {
    // One vector more, which the other loops may pass over.
    for (int64_t i = 0; i < count + width; i += lanes<Total>) {
      store(static_cast<Total*>(totals) + i, Batch<Total>(F::template neutral<Total>));
    }
  }

  /// Folds the lanes of `Count` rows' vectors together, so that lane i holds row i. That takes one combine a row, where
  /// folding each vector alone takes log(width).
  template <int Count, class VectorOfRow>
  static B fold_each_row(int64_t row, const VectorOfRow& vector_of_row) {
    if constexpr (Count == 1) {
      return vector_of_row(row);
    } else {
      constexpr int half = Count / 2;
      const B a = fold_each_row<half>(row, vector_of_row);
      const B b = fold_each_row<half>(row + half, vector_of_row);
      const auto blend = [](int lane) { return (lane & half) != 0 ? lane + width : lane; };
      const B crossed = shuffle(b, a, blend);
      return F::combine(shuffle(a, b, blend), shuffle(crossed, crossed, [](int lane) { return lane ^ half; }));
    }
  }

  /// Likewise for dense rows so short that a vector holds several. Each is padded to a power of two, and then
  /// neighbouring lanes are folded until one is left of each row.
  template <int Cols, int Padded, int Vectors = Padded>
  static B fold_packed_rows(const T* x) {
    if constexpr (Vectors == 1) {
      return shuffle(load(x), neutral(),
                     [](int lane) { return lane % Padded < Cols ? lane / Padded * Cols + lane % Padded : width; });
    } else {
      const B a = fold_packed_rows<Cols, Padded, Vectors / 2>(x);
      const B b = fold_packed_rows<Cols, Padded, Vectors / 2>(x + Vectors / 2 * width / Padded * Cols);
      return F::combine(shuffle(a, b, [](int lane) { return 2 * lane; }),
                        shuffle(a, b, [](int lane) { return 2 * lane + 1; }));
    }
  }

  /// Returns how many of the rows it took: whole groups, whose loads stay within all of them.
  template <int Cols = width / 2>
  static int64_t packed_rows(Total* totals, const T* x, int64_t rows, int64_t cols) {
    int64_t row = 0;
    if constexpr (Cols > 1) {
      if (cols != Cols) return packed_rows<Cols - 1>(totals, x, rows, cols);
      constexpr int padded = Cols > 4 ? 8 : Cols > 2 ? 4 : 2;
      for (; (row + width) * Cols + (padded > Cols ? width : 0) <= rows * Cols; row += width) {
        for (int line = 0; line < Cols; ++line) fetch_next_page(x + row * Cols + line * width);
        fold_into<F>(totals + row, fold_packed_rows<Cols, padded>(x + row * Cols));
      }
    }
    return row;
  }

  /// Rows of a few vectors at most, such as a last axis of 3 or of 100, in groups of `width`.
  [[gnu::flatten]] static void short_rows(Total* totals, const T* x, int64_t rows, int64_t cols, int64_t pitch) {
    const T* const end = x + (rows - 1) * pitch + cols;
    const int64_t whole = (cols - 1) / width * width;
    const auto in_tail = first_lanes<T>(cols - whole);
    // The tail comes last: reads that step backwards throw the processor's prefetching off.
    const auto fold_row = [&](const T* row) {
      B total = neutral();
      for (int64_t col = 0; col < whole; col += width) total = F::combine(total, load(row + col));
      return F::combine(total, xsimd::select(in_tail, load_before(row + whole, end), neutral()));
    };
    int64_t row = pitch == cols ? packed_rows(totals, x, rows, cols) : 0;
    for (; whole == 0 && row + width <= rows && (row + width - 1) * pitch + width <= end - x; row += width) {
      fold_into<F>(totals + row, fold_each_row<width>(row, [&](int64_t r) {
                     return xsimd::select(in_tail, load_fetching_ahead(x + r * pitch), neutral());
                   }));
    }
    for (; row < rows; row += width) {
      B vectors[width];
      for (int64_t r = 0; r < width; ++r) vectors[r] = row + r < rows ? fold_row(x + (row + r) * pitch) : neutral();
      fold_into<F>(totals + row, fold_each_row<width>(0, [&](int64_t r) { return vectors[r]; }));
    }
  }

  /// Folds `ways` runs of `steps` vectors side by side, and hands each block's folds to `take`. That hides the latency
  /// of a combine, and some processors read several distant streams faster than one.
  template <class Take>
  static void fold_streams(const T* const (&starts)[ways], int64_t stride, int64_t steps, const Take& take) {
    for (int64_t step = 0; step < steps;) {
      B parts[ways];
      if (folds_faster_in_groups<F, T> && steps >= 8) {
        const int64_t first = least(step, steps - 8) * stride;  // an extreme may see an element twice
        for (int way = 0; way < ways; ++way) parts[way] = fold_column<F, 8>(starts[way] + first, stride, load<T>);
        step += 8;
      } else {
        for (int way = 0; way < ways; ++way) parts[way] = load(starts[way] + step * stride);
        for (const int64_t stop = least(steps, step++ + block_depth); step < stop; ++step) {
          for (int way = 0; way < ways; ++way) parts[way] = F::combine(parts[way], load(starts[way] + step * stride));
        }
      }
      take(parts);
    }
  }

  /// The elements past the last whole vector of a row, in a vector that ends with the row.
  static B tail_of(const T* x, int64_t cols) {
    return xsimd::select(first_lanes<T>(width - cols % width), neutral(), load(x + cols - width));
  }

  /// One row, whose streams are its parts if it is very long, and else interleave.
  [[gnu::flatten]] static void long_row(Total* place, const T* x, int64_t cols) {
    const int64_t steps = cols / (ways * width);
    const bool apart = cols * sizeof(T) >= ways * 8192;
    const T* starts[ways];
    for (int way = 0; way < ways; ++way) starts[way] = x + way * (apart ? steps * width : width);
    RunningTotal<F, T> total;
    fold_streams(starts, apart ? width : ways * width, steps, [&](B(&parts)[ways]) {
      for (int half = ways / 2; half > 0; half /= 2) {
        for (int way = 0; way < half; ++way) parts[way] = F::combine(parts[way], parts[way + half]);
      }
      total.add(parts[0]);
    });
    B rest = tail_of(x, cols);
    for (int64_t col = steps * ways * width; col + width <= cols; col += width) rest = F::combine(rest, load(x + col));
    total.add(rest);
    *place = first_lane(F::combine(Batch<Total>(*place), Batch<Total>(total.value())));
  }

  /// The extreme of a row, read in order. It may see an element twice, so its loads are aligned whatever the row.
  [[gnu::flatten]] static void row_as_one_stream(Total* place, const T* x, int64_t cols) {
    B best = load(x);
    int64_t col = width - reinterpret_cast<uintptr_t>(x) / sizeof(T) % width;
    for (; col + ways * width < cols; col += ways * width) {
      best = F::combine(best, fold_column<F, ways>(x + col, width, load<T>));
    }
    best = F::combine(best, fold_column<F, ways>(x + cols - ways * width, width, load<T>));
    *place = first_lane(with_plain_nans(F::combine(B(*place), fold_lanes<F>(best))));
  }

  /// A NaN takes bits from the numbers that it meets, and under aligned loads those depend on the row's address.
  static B with_plain_nans(B extremes) {
    if constexpr (!std::is_floating_point_v<T>) return extremes;
    return xsimd::select(extremes == extremes, extremes, B(std::numeric_limits<T>::quiet_NaN()));
  }

  /// Rows that lie `apart` rows from each other, one a stream.
  [[gnu::flatten]] static void distant_rows(Total* places, const T* x, int64_t apart, int64_t cols, int64_t pitch) {
    // An extreme may see an element twice, so its loads can be aligned whatever the row. A sum's bits would change.
    constexpr bool aligns = !std::is_same_v<F, Sum>;
    RunningTotal<F, T> totals[ways];
    const T* starts[ways];
    for (int way = 0; way < ways; ++way) {
      const T* const row = x + way * apart * pitch;
      starts[way] = row + (aligns ? width - reinterpret_cast<uintptr_t>(row) / sizeof(T) % width : 0);
      if (aligns) totals[way].add(load(row));
    }
    fold_streams(starts, width, cols / width - (aligns ? 1 : 0), [&](B(&parts)[ways]) {
      for (int way = 0; way < ways; ++way) totals[way].add(parts[way]);
    });
    const auto whole_row = [&](int64_t way) {
      const T* const row = x + way * apart * pitch;
      totals[way].add(aligns ? F::combine(load(row + cols - 2 * width), load(row + cols - width)) : tail_of(row, cols));
      return totals[way].by_lane();
    };
    constexpr int group = lanes<Total> < ways ? lanes<Total> : ways;
    for (int first = 0; first < ways; first += group) {
      Raw<Total> before{};
      for (int way = 0; way < group; ++way) before[way] = places[(first + way) * apart];
      const auto rows = fold_lanes<F, Total, group>(Reducer<F, Total>::template fold_each_row<group>(first, whole_row));
      Batch<Total> both = F::combine(from_raw<Total>(before), rows);
      if constexpr (aligns) both = with_plain_nans(both);
      const Raw<Total> after = raw(both);
      for (int way = 0; way < group; ++way) places[(first + way) * apart] = after[way];
    }
  }

  static void along_rows(void* destination, const void* source, int64_t rows, int64_t cols, int64_t pitch) {
    auto* const totals = static_cast<Total*>(destination);
    const auto* const x = static_cast<const T*>(source);
    if (cols <= width * block_depth) return short_rows(totals, x, rows, cols, pitch);
    if constexpr (!std::is_same_v<F, Sum>) {
      if (cols * sizeof(T) >= 8192 && cache_tuning().one_stream) {
        for (int64_t row = 0; row < rows; ++row) row_as_one_stream(totals + row, x + row * pitch, cols);
        return;
      }
    }
    const int64_t apart = rows / ways;
    for (int64_t row = 0; row < apart; ++row) distant_rows(totals + row, x + row * pitch, apart, cols, pitch);
    for (int64_t row = apart * ways; row < rows; ++row) long_row(totals + row, x + row * pitch, cols);
  }

  /// Sweeps `Count` rows side by side, so that the totals are touched once for them all.
  template <int Count>
  [[gnu::flatten]] static void band(Total* totals, const T* x, int64_t cols, int64_t pitch, const T* end) {
    int64_t col = 0;
    for (; col + width <= cols; col += width) {
      fold_into<F>(totals + col, fold_column<F, Count>(x + col, pitch, load<T>));
    }
    if (col < cols) {
      const B tail = fold_column<F, Count>(x + col, pitch, [&](const T* at) { return load_before(at, end); });
      fold_into<F>(totals + col, xsimd::select(first_lanes<T>(cols - col), tail, neutral()));
    }
  }

  /// Columns that fill less than a vector keep their total in registers. Returns how many rows it took: all but those
  /// whose loads would pass the end.
  [[gnu::flatten]] static int64_t narrow_band(Total* totals, const T* x, int64_t rows, int64_t cols, int64_t pitch) {
    int64_t row = 0;
    const auto has_band = [&] { return (row + 7) * pitch + width <= (rows - 1) * pitch + cols; };
    while (has_band()) {
      B total = neutral();
      for (int64_t depth = 0; depth < block_depth && has_band(); ++depth, row += 8) {
        total = F::combine(total, fold_column<F, 8>(x + row * pitch, pitch, load<T>));
      }
      fold_into<F>(totals, xsimd::select(first_lanes<T>(cols), total, neutral()));
    }
    return row;
  }

  /// Dense rows so short that a vector holds several, as in each plane of [n, 100, 3] over axis 1.
  [[gnu::flatten]] static void packed_columns(Total* totals, const T* x, int64_t count, int cols) {
    const int stride = static_cast<int>(width) / cols * cols;
    for (int64_t at = 0; at < count;) {
      const int64_t stop = least(count, at + 2 * block_depth * stride);
      B total = neutral();
      B other = neutral();
      for (; at < stop && at + stride + width <= count; at += 2 * stride) {
        total = F::combine(total, load_fetching_ahead(x + at));
        other = F::combine(other, load_fetching_ahead(x + at + stride));
      }
      total = F::combine(total, other);
      for (; at < stop; at += stride) {
        total = F::combine(total, xsimd::select(first_lanes<T>(count - at), load_before(x + at, x + count), neutral()));
      }
      for (int shift = cols; shift < stride; shift *= 2) {
        const Permutation<T> from_later_rows([=](int lane) { return lane + shift; });
        total = F::combine(total, xsimd::select(first_lanes<T>(stride - shift), from_later_rows(total), neutral()));
      }
      fold_into<F>(totals, xsimd::select(first_lanes<T>(cols), total, neutral()));
    }
  }

  static void down_columns(void* destination, const void* source, int64_t rows, int64_t cols, int64_t pitch) {
    auto* const totals = static_cast<Total*>(destination);
    const auto* const x = static_cast<const T*>(source);
    if (permutes_natively && pitch == cols && 2 * cols <= width) {
      return packed_columns(totals, x, rows * cols, static_cast<int>(cols));
    }
    const T* const end = x + (rows - 1) * pitch + cols;
    int64_t row = cols < width ? narrow_band(totals, x, rows, cols, pitch) : 0;
    // A band takes a row from each eighth of the block. Short rows side by side would be no streams that the processor
    // can foresee.
    const int64_t apart = (rows - row) / 8;
    for (int64_t i = 0; i < apart; ++i) band<8>(totals, x + (row + i) * pitch, cols, apart * pitch, end);
    row += 8 * apart;
    for (; row + 2 <= rows; row += 2) band<2>(totals, x + row * pitch, cols, pitch, end);
    if (row < rows) band<1>(totals, x + row * pitch, cols, pitch, end);
  }

  /// As in [n, 4, 3] over axis 1. A plane's last vector of totals runs on into the next plane's, which overwrite it.
  [[gnu::flatten]] static void down_small_planes(void* destination, const void* source, int64_t planes, int64_t gap,
                                                 int64_t rows, int64_t cols, int64_t pitch) {
    const auto* const x = static_cast<const T*>(source);
    const T* const end = x + (planes - 1) * gap + (rows - 1) * pitch + cols;
    const auto fold_rows = [&](const T* at, auto read) {
      B total = rows % 2 == 1 ? read(at) : neutral();
      for (int64_t row = rows % 2; row < rows; row += 2)
        total = F::combine(total, fold_column<F, 2>(at + row * pitch, pitch, read));
      return total;
    };
    const int64_t last_col = (cols - 1) / width * width;
    const auto in_tail = first_lanes<T>(cols - last_col);
    for (int64_t plane = 0; plane < planes; ++plane) {
      for (int64_t col = 0; col < cols; col += width) {
        const T* const first = x + plane * gap + col;
        B total = end - first >= (rows - 1) * pitch + width
                      ? fold_rows(first, load<T>)
                      : fold_rows(first, [&](const T* at) { return load_before(at, end); });
        if (col == last_col) total = xsimd::select(in_tail, total, neutral());
        Total* place = static_cast<Total*>(destination) + plane * cols + col;
        for (const Batch<Total>& part : Widened<Total, T>(total).part)
          store(std::exchange(place, place + lanes<Total>), part);
      }
    }
  }
};

}  // namespace

template <>
ReduceLoops reduce_loops<this_isa>(Fold fold, DType compute) {
  return visit_fold(fold, compute, []<class F, class T>(F, T) {
    using Loops = Reducer<F, T>;
    return ReduceLoops{Loops::start, Loops::along_rows, Loops::down_columns, Loops::down_small_planes};
  });
}

template <>
bool finish_totals<this_isa>(double* totals, int64_t count, double divisor, bool exact) {
  using B = Batch<double>;
  const B factor(1 / divisor);
  B zero_if_finite(0.0);
  for (int64_t i = 0; i < count; i += lanes<double>) {
    const B total = load(totals + i);
    zero_if_finite = zero_if_finite | total * B(0.0);
    if (divisor != 1) store(totals + i, exact ? total / B(divisor) : total * factor);
  }
  return xsimd::all(zero_if_finite == B(0.0));
}

}  // namespace subgrad::detail::kernels::cpu
