#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/scratch.hpp>
#include <subgrad/core/kernels/cpu/signal/fft.hpp>

#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>

namespace subgrad::detail::kernels::cpu {
namespace {

using Complex = std::complex<double>;
using Table = ScratchVector<Complex>;

/// Longer lines go one at a time, since several would not stay in any cache.
constexpr int64_t longest_in_lanes = 1 << 17;

bool is_smooth(int64_t n) {
  for (const int64_t factor : {2, 3, 5, 7}) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

/// Exact at the quarter turns, so that an element never leaks into a result that does not hold it.
Complex root(int64_t k, int64_t n) {
  constexpr Complex quarters[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
  if (4 * k % n == 0) return quarters[4 * k / n];
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n));
}

/// The first `count` powers of the nth root of 1. Most are the product of two others, which is far faster than a sine.
Table roots_of(int64_t n, int64_t count) {
  constexpr int64_t block = 16;
  Table roots(count);
  for (int64_t k = 0; k < count; ++k)
    roots[k] = k < block || k % block == 0 || 4 * k % n == 0 ? root(k, n) : roots[k - k % block] * roots[k % block];
  return roots;
}

const double* pairs_of(const Table& table) { return reinterpret_cast<const double*>(table.data()); }

FftLoop active_loop(bool one_line) {
  return on_active_isa([&](auto isa) { return fft_loop<isa>(one_line); });
}

int64_t work_bytes(int64_t smooth, int64_t lanes) { return 2 * (smooth + 1) * lanes * int64_t{sizeof(Complex)}; }

class Plan {
 public:
  explicit Plan(const Fft& call) {
    const bool halves = call.n % 2 == 0 && call.transform >= Transform::from_real;
    size_ = halves ? call.n / 2 : call.n;
    smooth_ = is_smooth(size_) ? size_ : 2 * size_ - 1;
    while (!is_smooth(smooth_)) ++smooth_;
    roots_ = roots_of(smooth_, smooth_);
    if (halves) real_roots_ = roots_of(call.n, size_ + 1);
    if (smooth_ != size_) prepare_convolution();
  }

  FftTables tables() const {
    return {size_, smooth_, pairs_of(roots_), pairs_of(real_roots_), pairs_of(chirp_), pairs_of(filter_)};
  }

 private:
  /// Bluestein's method makes a transform of any length a convolution with a chirp.
  void prepare_convolution() {
    chirp_.resize(size_);
    filter_.resize(smooth_);
    for (int64_t k = 0; k < size_; ++k) {
      chirp_[k] = root(k * k % (2 * size_), 2 * size_);
      filter_[k] = filter_[(smooth_ - k) % smooth_] = std::conj(chirp_[k]);
    }
    auto* const first = reinterpret_cast<std::byte*>(filter_.data());
    const FftLines real{{first}, 2, false, true};
    const FftLines imag{{first + sizeof(double)}, 2, false, true};
    const FftLines lines[] = {real, imag, real, imag};
    const Scratch work(work_bytes(smooth_, 1));
    active_loop(true).run({Transform::forward, smooth_, 1 / static_cast<double>(smooth_), 0},
                          {smooth_, smooth_, pairs_of(roots_), nullptr, nullptr, nullptr}, lines, work.data());
  }

  int64_t size_;
  int64_t smooth_;
  Table roots_;
  Table real_roots_;
  Table chirp_;
  Table filter_;
};

/// The lines from `first` on. Lanes beyond the last line repeat it.
FftLines lines_of(const Array& array, size_t axis, int64_t first, int64_t lanes, int64_t count) {
  if (!array.present()) return {};
  const Shape& shape = array.shape();
  const Strides& strides = array.layout->strides();
  FftLines lines{{}, strides[axis], array.dtype == DType::float32, true};
  for (int64_t lane = 0; lane < lanes; ++lane) {
    int64_t rest = std::min(first + lane, count - 1);
    int64_t offset = 0;
    for (size_t other = shape.size(); other-- > 0;) {
      if (other == axis) continue;
      offset += rest % shape[other] * strides[other];
      rest /= shape[other];
    }
    lines.starts[lane] = array.data + offset * item_size(array.dtype);
  }
  return lines;
}

}  // namespace

void fft(const Fft& call, const Array& out_real, const Array& out_imag, const Array& real, const Array& imag) {
  const int64_t count = out_real.numel() / out_real.shape()[call.axis];
  if (count == 0) return;
  const Plan plan(call);
  const FftTables tables = plan.tables();
  const FftLoop loop = active_loop(count == 1 || tables.smooth > longest_in_lanes);
  const auto passes = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(tables.smooth)));
  parallel_for(ceil_div(count, loop.lanes), 2 * tables.smooth * (passes + loop.lanes), [&](int64_t begin, int64_t end) {
    const Scratch work(work_bytes(tables.smooth, loop.lanes));
    for (int64_t group = begin; group < end; ++group) {
      const auto of = [&](const Array& x) { return lines_of(x, call.axis, group * loop.lanes, loop.lanes, count); };
      const FftLines lines[] = {of(out_real), of(out_imag), of(real), of(imag)};
      loop.run(call, tables, lines, work.data());
    }
  });
}

}  // namespace subgrad::detail::kernels::cpu
