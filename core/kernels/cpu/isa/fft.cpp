// Stockham's FFT, written as for one line. `V` is a vector of doubles with a line in each lane.

#include <subgrad/core/kernels/cpu/isa/square.hpp>
#include <subgrad/core/kernels/cpu/signal/fft.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class V>
struct Number {
  V re;
  V im;

  Number operator+(const Number& z) const { return {re + z.re, im + z.im}; }
  Number operator-(const Number& z) const { return {re - z.re, im - z.im}; }
  Number operator*(double x) const { return {re * x, im * x}; }
  /// By a pair from a table.
  Number times(const double* z) const { return {re * z[0] - im * z[1], re * z[1] + im * z[0]}; }
  Number times_i() const { return {-im, re}; }
  Number conj() const { return {re, -im}; }
};

/// The transform of `R` numbers, in place. `roots` are the `R`th roots of 1.
template <int R, class V>
void butterfly(Number<V>* a, const double (*roots)[2]) {
  using Z = Number<V>;
  if constexpr (R == 2) {
    const Z sum = a[0] + a[1];
    a[1] = a[0] - a[1];
    a[0] = sum;
  } else if constexpr (R == 4) {
    const Z sums[] = {a[0] + a[2], a[1] + a[3]};
    const Z differences[] = {a[0] - a[2], (a[1] - a[3]).times_i()};
    a[0] = sums[0] + sums[1];
    a[1] = differences[0] - differences[1];
    a[2] = sums[0] - sums[1];
    a[3] = differences[0] + differences[1];
  } else {
    // Opposite elements meet the same cosine, and opposite sines.
    Z sums[R / 2];
    Z differences[R / 2];
    const Z first = a[0];
    for (int j = 1; j <= R / 2; ++j) {
      sums[j - 1] = a[j] + a[R - j];
      differences[j - 1] = (a[j] - a[R - j]).times_i();
      a[0] = a[0] + sums[j - 1];
    }
    for (int k = 1; k <= R / 2; ++k) {
      Z even = first + sums[0] * roots[k][0];
      Z odd = differences[0] * roots[k][1];
      for (int j = 2; j <= R / 2; ++j) {
        even = even + sums[j - 1] * roots[j * k % R][0];
        odd = odd + differences[j - 1] * roots[j * k % R][1];
      }
      a[k] = even + odd;
      a[R - k] = even - odd;
    }
  }
}

/// Turns `count` interleaved transforms of length `R` m into `R` times as many of length m.
template <int R, class V>
[[gnu::flatten]] void pass(const Number<V>* __restrict x, Number<V>* __restrict y, int64_t m, int64_t count,
                           const double* roots) {
  double own[R][2];
  for (int k = 0; k < R; ++k) std::memcpy(own[k], roots + 2 * k * m * count, sizeof(own[k]));
  for (int64_t p = 0; p < m; ++p) {
    for (int64_t q = 0; q < count; ++q) {
      Number<V> a[R];
      for (int j = 0; j < R; ++j) a[j] = x[q + count * (p + j * m)];
      butterfly<R>(a, own);
      for (int k = 0; k < R; ++k)
        y[q + count * (R * p + k)] = k == 0 || p == 0 ? a[k] : a[k].times(roots + 2 * p * k * count);
    }
  }
}

template <class V>
class Lines {
 public:
  static void run(const Fft& call, const FftTables& tables, const FftLines* lines, void* work) {
    Lines(call, tables, work).transform(lines[0], lines[1], lines[2], lines[3]);
  }

 private:
  using Z = Number<V>;
  static constexpr int width = sizeof(V) / sizeof(double);

  Lines(const Fft& call, const FftTables& tables, void* work)
      : call_(call), tables_(tables), z_(static_cast<Z*>(work)), spare_(z_ + tables.smooth + 1) {}

  /// An inverse is the conjugate of the transform of the conjugate.
  void transform(const FftLines& out_real, const FftLines& out_imag, const FftLines& real, const FftLines& imag) {
    const int64_t n = call_.n;
    const int64_t half = n / 2 + 1;
    const bool is_paired = tables_.size != n;
    const double sign = call_.transform == Transform::inverse || call_.transform == Transform::to_real ? -1 : 1;
    // The samples of a real signal of even length make half as many complex numbers.
    if (call_.transform == Transform::from_real && is_paired) {
      load(real, parts(), 1, n, 1, call_.window);
    } else {
      const int64_t count = call_.transform == Transform::to_real ? half : n;
      load(real, parts(), 2, count, 1, call_.window);
      load(imag, parts() + 1, 2, count, sign, nullptr);
    }
    if (call_.transform == Transform::to_real) {
      make_ends_real();
      for (int64_t k = half; k < n && !is_paired; ++k) z_[k] = z_[n - k].conj();
      if (is_paired) mix_opposites(1);
    }
    forward();
    if (call_.transform == Transform::from_real) {
      if (is_paired) z_[n / 2] = z_[0];
      if (is_paired) mix_opposites(0.5);
      make_ends_real();
    }
    if (call_.transform == Transform::to_real && is_paired) {
      for (int64_t k = 0; k < n / 2; ++k) z_[k] = z_[k].conj();
      return store(out_real, parts(), 1, n, call_.scale);
    }
    const int64_t count = call_.transform == Transform::from_real ? half : n;
    store(out_real, parts(), 2, count, call_.scale);
    if (out_imag.is_present) store(out_imag, parts() + 1, 2, count, sign * call_.scale);
  }

  V* parts() const { return reinterpret_cast<V*>(z_); }

  /// A real signal has no imaginary part at the frequencies 0 and n / 2.
  void make_ends_real() {
    z_[0].im = V{};
    if (call_.n % 2 == 0) z_[call_.n / 2].im = V{};
  }

  /// From the transform of the paired samples to twice the first half of their spectrum. On conjugates, the same step
  /// leads back.
  void mix_opposites(double scale) {
    const int64_t size = tables_.size;
    for (int64_t k = 0; 2 * k <= size; ++k) {
      const Z opposite = z_[size - k].conj();
      const Z even = (z_[k] + opposite) * scale;
      const Z odd = ((z_[k] - opposite) * scale).times(tables_.real_roots + 2 * k).times_i();
      z_[k] = even - odd;
      z_[size - k] = (even + odd).conj();
    }
  }

  void forward() {
    if (tables_.smooth == tables_.size) return passes();
    for (int64_t k = 0; k < tables_.smooth; ++k) z_[k] = k < tables_.size ? z_[k].times(tables_.chirp + 2 * k) : Z{};
    passes();
    for (int64_t k = 0; k < tables_.smooth; ++k) z_[k] = z_[k].times(tables_.filter + 2 * k).conj();
    passes();
    for (int64_t k = 0; k < tables_.size; ++k) z_[k] = z_[k].conj().times(tables_.chirp + 2 * k);
  }

  void passes() {
    int64_t length = tables_.smooth;
    passes_of<4>(length);
    passes_of<2>(length);
    passes_of<3>(length);
    passes_of<5>(length);
    passes_of<7>(length);
  }

  template <int R>
  void passes_of(int64_t& length) {
    for (; length % R == 0; length /= R) {
      pass<R>(z_, spare_, length / R, tables_.smooth / length, tables_.roots);
      std::swap(z_, spare_);
    }
  }

  template <class T, size_t... Lane>
  static V gathered(const FftLines& lines, int64_t offset, std::index_sequence<Lane...> /*lanes*/) {
    const Raw<T, width> each{reinterpret_cast<const T*>(lines.starts[Lane])[offset]...};
    return __builtin_convertvector(each, V);
  }

  template <class T>
  static T* element(const FftLines& lines, int lane, int64_t i) {
    return reinterpret_cast<T*>(lines.starts[lane]) + i * lines.step;
  }
  /// Whether the elements that the lanes have in one place are a vector in memory.
  template <class T>
  static bool lie_side_by_side(const FftLines& lines) {
    bool all = true;
    for (int lane = 1; lane < width; ++lane) all = all && element<T>(lines, lane, 0) == element<T>(lines, 0, 0) + lane;
    return all;
  }
  template <class T>
  static V widened(const T* from) {
    Raw<T, width> each;
    std::memcpy(&each, from, sizeof(each));
    return __builtin_convertvector(each, V);
  }
  template <class T>
  static void put(T* to, V x) {
    const auto each = __builtin_convertvector(x, Raw<T, width>);
    std::memcpy(to, &each, sizeof(each));
  }

  /// Goes through whole squares of `count` vectors that it gets from `get(first, i)`, and hands their transposes to
  /// `give(first, i, vector)`. Returns how many that covers.
  template <class Get, class Give>
  static int64_t by_squares(int64_t count, Get get, Give give) {
    int64_t first = 0;
    if constexpr (width > 1) {
      for (; first + width <= count; first += width) {
        Batch<double> square[width];
        for (int i = 0; i < width; ++i) square[i] = from_raw<double>(get(first, i));
        transpose_square<double>(square);
        for (int i = 0; i < width; ++i) give(first, i, raw(square[i]));
      }
    }
    return first;
  }

  static void load(FftLines lines, V* to, int64_t step, int64_t count, double sign, const double* window) {
    const auto give = [=](int64_t first, int64_t i, V x) {
      to[(first + i) * step] = x * (window != nullptr ? window[first + i] : sign);
    };
    const auto load_as = [&]<class T>(T) {
      const auto get = [&](int64_t first, int lane) { return widened(element<T>(lines, lane, first)); };
      const bool are_vectors = lie_side_by_side<T>(lines);
      for (int64_t i = lines.step == 1 ? by_squares(count, get, give) : 0; i < count; ++i)
        give(0, i, are_vectors ? get(i, 0) : gathered<T>(lines, i * lines.step, std::make_index_sequence<width>()));
    };
    if (lines.is_present) return lines.is_float32 ? load_as(0.F) : load_as(0.0);
    for (int64_t i = 0; i < count; ++i) to[i * step] = V{};
  }

  /// Adding 0 makes +0 of -0.
  static void store(FftLines lines, const V* from, int64_t step, int64_t count, double scale) {
    const auto get = [=](int64_t first, int64_t i) -> V { return from[(first + i) * step] * scale + 0.0; };
    const auto store_as = [&]<class T>(T) {
      const auto give = [&](int64_t first, int lane, V x) { put(element<T>(lines, lane, first), x); };
      if (lie_side_by_side<T>(lines)) {
        for (int64_t i = 0; i < count; ++i) give(i, 0, get(0, i));
        return;
      }
      for (int64_t i = lines.step == 1 ? by_squares(count, get, give) : 0; i < count; ++i) {
        const auto each = __builtin_convertvector(get(0, i), Raw<T, width>);
        for (int lane = 0; lane < width; ++lane) *element<T>(lines, lane, i) = each[lane];
      }
    };
    lines.is_float32 ? store_as(0.F) : store_as(0.0);
  }

  const Fft& call_;
  const FftTables& tables_;
  Z* z_;
  Z* spare_;
};

}  // namespace

template <>
FftLoop fft_loop<this_isa>(bool one_line) {
  static_assert(lanes<double> <= most_fft_lanes);
  return one_line ? FftLoop{Lines<Raw<double, 1>>::run, 1} : FftLoop{Lines<Raw<double>>::run, lanes<double>};
}

}  // namespace subgrad::detail::kernels::cpu
