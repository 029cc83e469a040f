#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/isa/permutation.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>
#include <subgrad/core/kernels/cpu/reduce/scan.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The most vectors that are scanned one after another before the carry moves to the wider total.
constexpr int64_t block_depth = 16;

/// What comes before a scan's first element. An exclusive scan shows it, so it must be +0 there, not the neutral -0.
template <class F, class Total>
Total opening(const Scan& how) {
  return how.exclusive ? F::template empty<Total> : F::template neutral<Total>;
}

/// Scans whole vectors of a dense block. A plane's last vector runs on into the next plane, whose own results then
/// overwrite it. So a reverse scan takes the planes in reverse too, and a position counts elements in the scan's order.
template <class F, class T, bool Reverse>
class PrefixScanner {
 public:
  PrefixScanner(const Scan& how, const ScanBlock& block)
      : out_(static_cast<T*>(block.out)),
        x_(static_cast<const T*>(block.x)),
        length_(block.length * block.cols),
        count_(block.planes * length_),
        ahead_(Reverse ? -block.ahead : block.ahead),
        on_progress_(block.on_progress),
        exclusive_(how.exclusive),
        starts_(static_cast<const Total*>(block.start)),
        opening_(opening<F, Total>(how)) {}

  /// For planes of one column.
  [[gnu::flatten]] bool along_rows() {
    const auto scan = [&](B x) {
      x = prefixes(x);
      return Scanned{exclusive_ ? shifted<1>(x) : x, shuffle(x, x, [](int) { return turn(width - 1); })};
    };
    const Total start = start_of(0);
    const B first_base(static_cast<T>(start));
    const int64_t packed = packed_rows();
    if (length_ <= width * block_depth) return short_planes(packed, width, first_base, scan);
    for (int64_t position = 0; position < count_; position += length_) {
      Batch<Total> carry(start);
      for (int64_t done = 0; done < length_; done += width * block_depth) {
        const B base(static_cast<T>(first_lane(carry)));
        const B local = steps(position + done, least(length_ - done, width * block_depth), width, base, scan);
        carry = F::combine(carry, Batch<Total>(static_cast<Total>(first_lane(local))));
      }
    }
    return is_sound();
  }

  /// For planes narrower than a vector, as in [n, 3] over axis 0. A step takes the whole rows that a vector holds.
  [[gnu::flatten]] bool down_narrow_columns(int cols) {
    const int stride = width / cols * cols;
    constexpr int most_doublings = width >= 16 ? 3 : 2;
    Permutation<T> rows_back[most_doublings];
    for (int i = 0; i < most_doublings; ++i) {
      rows_back[i] = Permutation<T>([=](int lane) { return turn(turn(lane) - (cols << i)); });
    }
    const Permutation<T> last_row([=](int lane) { return turn(stride - cols + turn(lane) % cols); });
    Raw<T> place{};
    Total starts[width];
    for (int lane = 0; lane < width; ++lane) {
      place[lane] = static_cast<T>(turn(lane));
      starts[lane] = start_of(Reverse ? cols - 1 - turn(lane) % cols : lane % cols);
    }
    const auto earlier = [&](B x, int doubling) {
      return from_raw<T>(place >= static_cast<T>(cols << doubling) ? raw(rows_back[doubling](x)) : raw(neutral()));
    };
    const auto scan = [&](B x) {
#pragma GCC unroll 3
      for (int i = 0; i < most_doublings; ++i) {
        if (cols << i < stride) x = F::combine(x, earlier(x, i));
      }
      return Scanned{exclusive_ ? earlier(x, 0) : x, last_row(x)};
    };
    if (length_ <= stride * block_depth) return short_planes(0, stride, rounded(starts), scan);
    for (int64_t position = 0; position < count_; position += length_) {
      Total carry[width];
      std::memcpy(carry, starts, sizeof(carry));
      for (int64_t done = 0; done < length_; done += stride * block_depth) {
        const int64_t count = least(length_ - done, stride * block_depth);
        fold_into<F>(carry, steps(position + done, count, stride, rounded(carry), scan));
      }
    }
    return is_sound();
  }

 private:
  using B = Batch<T>;
  using Total = typename F::template Total<T>;
  static constexpr int width = lanes<T>;
  static constexpr bool may_overflow = std::is_same_v<F, Sum> && std::is_floating_point_v<T>;

  /// What a vector adds to each of its results, and to all later ones.
  struct Scanned {
    B prefixes;
    B total;
  };

  Total start_of(int col) const { return starts_ != nullptr ? starts_[col] : opening_; }
  bool is_sound() const { return !may_overflow || xsimd::all(zero_if_finite_ == B(T{0})); }

  static B neutral() { return B(F::template neutral<T>); }
  static B rounded(const Total (&totals)[width]) {
    Raw<T> narrow{};
    for (int lane = 0; lane < width; ++lane) narrow[lane] = static_cast<T>(totals[lane]);
    return from_raw<T>(narrow);
  }
  /// From a lane to its place in the order of the scan, and back.
  static constexpr int turn(int lane) { return Reverse ? width - 1 - lane : lane; }

  /// Sklansky's scheme, whose early steps stay within 128-bit halves, where shuffles are cheap.
  template <int Step = 1>
  static B prefixes(B x) {
    if constexpr (Step == width) {
      return x;
    } else {
      const auto end_of_lower_half = [](int lane) {
        return (turn(lane) & Step) != 0 ? turn(turn(lane) / Step * Step - 1) : width + lane;
      };
      return prefixes<2 * Step>(F::combine(x, shuffle(x, neutral(), end_of_lower_half)));
    }
  }

  /// Moves the lanes `Step` places on in the order of the scan.
  template <int Step>
  static B shifted(B x) {
    return shuffle(x, neutral(), [](int lane) { return turn(lane) >= Step ? turn(turn(lane) - Step) : width + lane; });
  }

  /// Prefixes that start afresh with each row. `place` is that of each lane in its row.
  template <int Step = 1>
  B row_prefixes(B x, Raw<T> place) const {
    if constexpr (Step < width / 2) {
      if (Step >= length_) return x;
      x = F::combine(x, from_raw<T>(place >= Step ? raw(shifted<Step>(x)) : raw(neutral())));
      return row_prefixes<2 * Step>(x, place);
    }
    return x;
  }

  /// Rows so short that a vector holds several. Returns how many elements it took.
  int64_t packed_rows() {
    if (2 * length_ > width || count_ == length_) return 0;
    Raw<T> place{};
    for (int lane = 0; lane < width; ++lane) place[lane] = static_cast<T>(turn(lane) % static_cast<int>(length_));
    const B base(static_cast<T>(opening_));
    int64_t position = 0;
    for (const int64_t stride = width / length_ * length_; position + width <= count_; position += stride) {
      const int64_t at = Reverse ? count_ - position - width : position;
      B x = row_prefixes(load(x_ + at), place);
      if (exclusive_) x = F::combine(from_raw<T>(place > 0 ? raw(shifted<1>(x)) : raw(neutral())), base);
      watch(x);
      store(out_ + at, x);
    }
    return position;
  }

  void watch(B x) {
    if constexpr (may_overflow) zero_if_finite_ = mul_add(x, B(T{0}), zero_if_finite_);
  }

  /// Scans one vector on top of `local` and `base`, and returns `local` with that vector folded in.
  template <bool Inside = false, class ScanVector>
  B step(int64_t position, B local, B base, const ScanVector& scan) {
    const int64_t left = count_ - position;
    const bool whole = Inside || left >= width;
    const int64_t at = !Reverse ? position : whole ? left - width : 0;
    const int64_t first = Reverse ? width - left : 0;
    if constexpr (Inside) __builtin_prefetch(x_ + at + ahead_, 0, 2);
    const Scanned scanned = scan(whole ? load(x_ + at) : load_partial(x_ + at, left, first));
    const B x = F::combine(F::combine(scanned.prefixes, local), base);
    watch(x);
    whole ? store(out_ + at, x) : store_partial(out_ + at, x, left, first);
    return F::combine(local, scanned.total);
  }

  /// Scans `count` elements on top of `base`, `stride` at a time, and returns their own total.
  template <class ScanVector>
  B steps(int64_t position, int64_t count, int stride, B base, const ScanVector& scan) {
    const int64_t stop = position + count;
    B local = neutral();
    for (const int64_t inside = least(stop, count_ - width + 1); position < inside; position += stride) {
      local = step<true>(position, local, base, scan);
    }
    for (; position < stop; position += stride) local = step(position, local, base, scan);
    if (on_progress_ != nullptr && count >= 8 * width) (*on_progress_)(stop);
    return local;
  }

  /// Planes of one block each, from `position` on. They need no wider carry, which would cost more than their sums.
  template <class ScanVector>
  bool short_planes(int64_t position, int stride, B base, const ScanVector& scan) {
    for (; position + length_ + width <= count_ && on_progress_ == nullptr; position += length_) {
      B local = neutral();
      for (int64_t done = 0; done < length_; done += stride) local = step<true>(position + done, local, base, scan);
    }
    for (; position < count_; position += length_) steps(position, length_, stride, base, scan);
    return is_sound();
  }

  T* out_;
  const T* x_;
  int64_t length_;
  int64_t count_;
  int64_t ahead_;
  const FunctionRef<void(int64_t)>* on_progress_;
  bool exclusive_;
  const Total* starts_;
  Total opening_;
  B zero_if_finite_ = B(T{0});
};

template <class F, class T, bool Reverse>
bool by_prefixes_toward(const Scan& how, const ScanBlock& block) {
  if (block.pitch == 1) return PrefixScanner<F, T, Reverse>(how, block).along_rows();
  if constexpr (permutes_natively) {
    if (block.pitch == block.cols && block.cols < lanes<T>) {
      return PrefixScanner<F, T, Reverse>(how, block).down_narrow_columns(static_cast<int>(block.cols));
    }
  }
  return false;
}

template <class F, class T>
bool by_prefixes(const Scan& how, const ScanBlock& block) {
  return (how.reverse ? by_prefixes_toward<F, T, true> : by_prefixes_toward<F, T, false>)(how, block);
}

/// The lanes of `x` as `T`, at the front of a vector.
template <class T, class Wide>
Batch<T> narrowed(Batch<Wide> x) {
  const auto narrow = __builtin_convertvector(raw(x), Raw<T, lanes<Wide>>);
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return from_raw<T>(__builtin_shufflevector(narrow, narrow, (Lane < lanes<Wide> ? Lane : -1)...));
  }
  (std::make_integer_sequence<int, lanes<T>>());
}

/// Scans `rows` rows, `step` elements apart, on top of `totals`. The columns past the last whole vector go under a mask
/// where that is cheap, and else one by one.
template <class F, class T, class Total>
[[gnu::flatten]] void scan_band(T* out, const T* x, Total* totals, int64_t rows, int64_t cols, int64_t step,
                                int64_t ahead, bool exclusive) {
  const auto down = [&](Batch<Total> total, int64_t at, auto read, auto write) {
    for (int64_t row = 0; row < rows; ++row, at += step) {
      __builtin_prefetch(x + at + ahead, 0, 2);
      const Batch<Total> before = total;
      total = F::combine(total, read(x + at));
      write(out + at, exclusive ? before : total);
    }
    return total;
  };
  int64_t col = 0;
  for (; col + lanes<Total> <= cols; col += lanes<Total>) {
    store(totals + col, down(
                            load(totals + col), col, [](const T* at) { return load_as<Total>(at); },
                            [](T* at, Batch<Total> value) { store_as(at, value); }));
  }
  if constexpr (this_isa == Isa::avx512) {
    const int64_t left = cols - col;
    if (left > 1) {
      const auto read = [&](const T* at) { return Widened<Total, T>(load_partial(at, left)).part[0]; };
      const auto write = [&](T* at, Batch<Total> value) { store_partial(at, narrowed<T>(value), left); };
      return store_partial(totals + col, down(load_partial(totals + col, left), col, read, write), left);
    }
  }
  for (; col < cols; ++col) {
    totals[col] = first_lane(down(
        Batch<Total>(totals[col]), col, [](const T* at) { return Batch<Total>(static_cast<Total>(*at)); },
        [](T* at, Batch<Total> value) { *at = static_cast<T>(first_lane(value)); }));
  }
}

template <class F, class T>
void down_columns(const Scan& how, const ScanBlock& block) {
  using Total = typename F::template Total<T>;
  const auto* const start = static_cast<const Total*>(block.start);
  const int64_t step = how.reverse ? -block.pitch : block.pitch;
  // Few rows at a time if they are far apart: more streams than that would evict each other from the cache.
  const int64_t band = block.pitch > 64 ? 4 : block.pitch > 8 ? 16 : 64;
  // The processor does not foresee reads that go down a band and up again.
  const int64_t ahead = (block.ahead / block.pitch + band) * step;
  Total totals[tile_elements];
  for (int64_t done = 0, all = block.planes * block.length; done < all; done += block.length) {
    for (int64_t col = 0; col < block.cols; ++col) totals[col] = start != nullptr ? start[col] : opening<F, Total>(how);
    const int64_t first = (how.reverse ? all - 1 - done : done) * block.pitch;
    for (int64_t row = 0; row < block.length; row += band) {
      const int64_t rows = least(band, block.length - row);
      scan_band<F>(static_cast<T*>(block.out) + first + row * step, static_cast<const T*>(block.x) + first + row * step,
                   totals, rows, block.cols, step, ahead, how.exclusive);
      if (block.on_progress != nullptr && rows * block.cols >= 8 * lanes<T>) {
        (*block.on_progress)((done + row + rows) * block.cols);
      }
    }
  }
}

}  // namespace

template <>
ScanLoops scan_loops<this_isa>(Fold fold, DType compute) {
  return visit_fold(fold, compute, []<class F, class T>(F, T) {
    return ScanLoops{by_prefixes<F, T>, down_columns<F, T>};
  });
}

}  // namespace subgrad::detail::kernels::cpu
