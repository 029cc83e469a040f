#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/isa/tap.hpp>
#include <subgrad/core/kernels/cpu/nn/pool.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The taps that read an element at some of the `positions`.
Interval taps_inside(const WindowAxis& axis, Interval positions) {
  return {-least(0, axis.element(positions.end - 1, 0)),
          least(axis.taps, axis.size - axis.element(positions.begin, 0))};
}

/// A vector's worth of windows side by side, which moves down the rows and through the planes of a tile.
template <class T>
class Windows {
 public:
  Windows(const Window& window, Interval strip)
      : mask(Mask<T>::first(strip.size())), window_(window), strip_(strip), cols_(taps_inside(window.cols, strip)) {
    for (int64_t j = 0; j < least(cols_.size(), prepared); ++j) taps_[j] = {window.cols, cols_.begin + j, strip};
  }

  void move_to(int64_t plane, int64_t row) {
    const Interval taps = taps_inside(window_.rows, {row, row + 1});
    at = plane * window_.positions() + row * window_.cols.positions + strip_.begin;
    top_ = plane * window_.size() + window_.rows.element(row, taps.begin) * window_.cols.size;
    height_ = taps.size();
  }

  /// Calls `f(tap, offset of its row in the planes)`, in row-major order or against it.
  template <class F>
  void each_tap(bool backwards, F f) {
    for (int64_t i = 0; i < height_; ++i) {
      const int64_t row = top_ + (backwards ? height_ - 1 - i : i) * window_.cols.size;
      for (int64_t step = 0; step < cols_.size(); ++step) {
        const int64_t j = backwards ? cols_.size() - 1 - step : step;
        if (j >= prepared) taps_[prepared] = {window_.cols, cols_.begin + j, strip_};
        f(taps_[least(j, prepared)], row);
      }
    }
  }

  /// Where the results are.
  int64_t at = 0;
  Mask<T> mask;

 private:
  static constexpr int64_t prepared = 16;

  Window window_;
  Interval strip_;
  Interval cols_;
  int64_t top_ = 0;
  int64_t height_ = 0;
  Tap<T> taps_[prepared + 1];
};

/// The same for the commonest pool, 2 x 2 at stride 2 without padding, whose taps can stay in registers.
template <class T>
class Squares {
 public:
  static bool serves(const Window& window) {
    const auto halves = [](const WindowAxis& axis) { return axis.taps == 2 && axis.stride == 2 && axis.padding == 0; };
    return halves(window.rows) && halves(window.cols);
  }

  Squares(const Window& window, Interval strip)
      : mask(Mask<T>::first(strip.size())),
        window_(window),
        first_(strip.begin),
        tap_({.size = window.cols.size, .stride = 2}, 0, strip) {}

  void move_to(int64_t plane, int64_t row) {
    at = plane * window_.positions() + row * window_.cols.positions + first_;
    top_ = plane * window_.size() + 2 * row * window_.cols.size;
  }

  template <class F>
  void each_tap(bool backwards, F f) const {
#pragma GCC unroll 4
    for (int step = 0; step < 4; ++step) {
      const int index = backwards ? 3 - step : step;
      f(tap_, top_ + index / 2 * window_.cols.size + index % 2);
    }
  }

  int64_t at = 0;
  Mask<T> mask;

 private:
  Window window_;
  int64_t first_;
  int64_t top_ = 0;
  Tap<T> tap_;
};

/// For channels-last images: one window, on a vector's worth of channels.
template <class T>
struct PixelWindow {
  /// Stands in for a `Tap`.
  struct Channels {
    Mask<T> lanes;

    Mask<T> mask() const { return lanes; }
    Batch<T> load(const T* pixel) const { return lanes.load(pixel); }
    void store(T* pixel, Batch<T> x) const { lanes.store(pixel, x); }
  };

  template <class F>
  void each_tap(bool backwards, F f) const {
    for (int64_t i = 0; i < height; ++i) {
      for (int64_t j = 0; j < width; ++j)
        f(Channels{mask}, corner + (backwards ? height - 1 - i : i) * down + (backwards ? width - 1 - j : j) * across);
    }
  }

  int64_t at;
  Mask<T> mask;
  // The part that is not padding.
  int64_t corner;
  int64_t height;
  int64_t width;
  int64_t down;
  int64_t across;
};

template <class T, class F>
void walk_pixels(const PoolTask task, F f) {
  const WindowAxis& rows = task.window.rows;
  const WindowAxis& cols = task.window.cols;
  for (int64_t row = task.tile.rows.begin; row < task.tile.rows.end; ++row) {
    const Interval down = taps_inside(rows, {row, row + 1});
    for (int64_t col = 0; col < cols.positions; ++col) {
      const Interval across = taps_inside(cols, {col, col + 1});
      const int64_t result = (task.first * rows.positions + row) * cols.positions + col;
      const int64_t corner =
          (task.first * rows.size + rows.element(row, down.begin)) * cols.size + cols.element(col, across.begin);
      each_vector<T>(task.own_channels.size(), [&](int64_t at, Mask<T> mask) {
        const int64_t channel = task.own_channels.begin + at;
        PixelWindow<T> window{result * task.channels + channel,
                              mask,
                              corner * task.channels + channel,
                              down.size(),
                              across.size(),
                              cols.size * task.channels,
                              task.channels};
        f(window);
      });
    }
  }
}

template <class T, class Walker, class F>
void walk(const PoolTask task, F f) {
  each_strip<T>(task.tile.cols, [&](Interval strip) {
    Walker windows(task.window, strip);
    for (int64_t plane = task.first; plane < task.first + task.tile.planes; ++plane) {
      for (int64_t row = task.tile.rows.begin; row < task.tile.rows.end; ++row) {
        windows.move_to(plane, row);
        f(windows);
      }
    }
  });
}

template <class T, class F>
void each_windows(const PoolTask& task, F f) {
  if (task.channels > 0) return walk_pixels<T>(task, f);
  if constexpr (Mask<T>::native && std::is_same_v<T, float>) {
    if (Squares<T>::serves(task.window)) return walk<T, Squares<T>>(task, f);
  }
  walk<T, Windows<T>>(task, f);
}

template <class T>
[[gnu::flatten]] void largest(const PoolTask& task) {
  const auto* const x = static_cast<const T*>(task.in);
  auto* const out = static_cast<T*>(task.out);
  const Batch<T> neutral(Max::neutral<T>);
  each_windows<T>(task, [&](auto& windows) {
    Batch<T> best = neutral;
    windows.each_tap(false, [&](const auto& tap, int64_t row) {
      best = Max::combine(best, tap.mask().select(tap.load(x + row), neutral));
    });
    windows.mask.store(out + windows.at, best);
  });
}

/// Decides which elements of the windows have weight.
template <class T, class Walker>
class Chooser {
 public:
  using B = Batch<T>;

  Chooser(const WindowWeights& shares, T area, Walker& windows)
      : share_(shares.share), planes_(static_cast<const T*>(shares.planes)), area_(area), windows_(windows) {
    if (share_ != PoolWeights::mean) maxima_ = windows.mask.load(static_cast<const T*>(shares.maxima) + windows.at);
  }

  /// `x` times the weight that the chosen elements have.
  B weighted(B x) const {
    if (share_ == PoolWeights::mean) return x / B(area_);
    if (share_ != PoolWeights::split_maxima) return x;
    B count(T{0});
    each_tap([&](const auto& /*tap*/, int64_t /*row*/, auto chosen) { count += xsimd::select(chosen, one(), zero()); });
    return x / count;
  }

  /// Calls `f(tap, row, the lanes that are chosen)`.
  template <class F>
  void each_tap(F f) const {
    const bool only_one = share_ == PoolWeights::first_maximum || share_ == PoolWeights::last_maximum;
    auto open = zero() == zero();
    windows_.each_tap(share_ == PoolWeights::last_maximum, [&](const auto& tap, int64_t row) {
      auto chosen = open;
      if (share_ != PoolWeights::mean) {
        // A window that holds a NaN has a maximum that equals nothing.
        const B x = tap.load(planes_ + row);
        chosen = open & ((x == maxima_) | xsimd::isnan(x)) & (tap.mask().select(one(), zero()) == one());
        if (only_one) open = open & ~chosen;
      }
      f(tap, row, chosen);
    });
  }

  static B zero() { return B(T{0}); }

 private:
  static B one() { return B(T{1}); }

  PoolWeights share_;
  const T* planes_;
  T area_;
  Walker& windows_;
  B maxima_ = zero();
};

/// The means of the windows from totals in float64, which neither overflow nor drift.
template <class Walker>
Batch<float> wide_mean(Walker& windows, const float* x, int64_t area) {
  double totals[lanes<float>] = {};
  windows.each_tap(false, [&](const auto& tap, int64_t row) { fold_into<Sum>(totals, tap.load(x + row)); });
  float means[lanes<float>];
  for (int64_t lane = 0; lane < lanes<float>; ++lane)
    means[lane] = static_cast<float>(totals[lane] / static_cast<double>(area));
  return load(means);
}

template <class T>
[[gnu::flatten]] void collect(const PoolTask& task) {
  const bool is_long = std::is_same_v<T, float> && task.shares.share == PoolWeights::mean && task.window.taps() > 32;
  const auto* const x = static_cast<const T*>(task.in);
  auto* const out = static_cast<T*>(task.out);
  const auto area = static_cast<T>(task.window.taps());
  each_windows<T>(task, [&, shares = task.shares](auto& windows) {
    const Chooser chooser(shares, area, windows);
    Batch<T> total = chooser.zero();
    if (!is_long) {
      chooser.each_tap([&](const auto& tap, int64_t row, auto chosen) {
        total += xsimd::select(chosen, tap.load(x + row), chooser.zero());
      });
    }
    total = chooser.weighted(total);
    if constexpr (std::is_same_v<T, float>) {
      const auto serves = xsimd::abs(total) < Batch<T>(is_long ? T{0} : infinity<T>);
      if (shares.share == PoolWeights::mean && !xsimd::all(serves))
        total = xsimd::select(serves, total, wide_mean(windows, x, task.window.taps()));
    }
    windows.mask.store(out + windows.at, total);
  });
}

template <class T>
[[gnu::flatten]] void spread(const PoolTask& task) {
  const auto* const pooled = static_cast<const T*>(task.in);
  auto* const out = static_cast<T*>(task.out);
  const auto area = static_cast<T>(task.window.taps());
  const auto overlaps = [](const WindowAxis& axis) { return axis.positions > 1 && axis.stride < axis.taps; };
  const bool adds = overlaps(task.window.rows) || overlaps(task.window.cols);
  each_windows<T>(task, [&, shares = task.shares](auto& windows) {
    const Chooser chooser(shares, area, windows);
    const Batch<T> each = chooser.weighted(windows.mask.load(pooled + windows.at));
    chooser.each_tap([&](const auto& tap, int64_t row, auto chosen) {
      const Batch<T> term = xsimd::select(chosen, each, chooser.zero());
      tap.store(out + row, adds ? tap.load(out + row) + term : term);
    });
  });
}

}  // namespace

template <>
PoolLoops pool_loops<this_isa>(DType compute) {
  return visit_compute(compute, []<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      return PoolLoops{largest<T>, collect<T>, spread<T>};
    } else {
      return PoolLoops{largest<T>, nullptr, nullptr};
    }
  });
}

}  // namespace subgrad::detail::kernels::cpu
