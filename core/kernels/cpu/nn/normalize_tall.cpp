// Threads take bands of rows, and the bands' totals are added in their order.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/memory/stream.hpp>
#include <subgrad/core/kernels/cpu/nn/normalize.hpp>
#include <subgrad/core/kernels/cpu/scratch.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail::kernels::cpu {
namespace {

TallNormalizeLoops active_tall_loops(DType stored) {
  return on_active_isa([&](auto isa) { return tall_normalize_loops<isa>(stored); });
}

/// Two totals for each column, which `add(rows, first, second)` takes over some rows.
class ColumnTotals {
 public:
  template <class Add>
  ColumnTotals(const AroundAxis& shape, Add add) : pitch_(round_up(shape.size, 16)) {
    const int64_t band =
        round_up(std::max({ceil_div(shape.outer, 128), parallel_grain / 2 / shape.size, int64_t{64}}), 8);
    const int64_t bands = ceil_div(shape.outer, band);
    totals_.resize(bands * 2 * pitch_);
    parallel_for(bands, 2 * band * shape.size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        add(piece(i, band, shape.outer), &totals_[2 * i * pitch_], &totals_[(2 * i + 1) * pitch_]);
    });
    for (int64_t i = 1; i < bands; ++i) {
      for (int64_t at = 0; at < 2 * pitch_; ++at) totals_[at] += totals_[2 * i * pitch_ + at];
    }
  }

  double first(int64_t col) const { return totals_[col]; }
  double second(int64_t col) const { return totals_[pitch_ + col]; }

 private:
  int64_t pitch_;
  ScratchVector<double> totals_;
};

/// In float64, the squares of float32 neither overflow nor underflow, and deviations from the first row are exact
/// enough. So one pass will do.
void measure(const Normalization& norm, const TallNormalizeLoops& loops) {
  const ColumnTotals totals(
      norm.shape, [&](Interval rows, double* first, double* second) { loops.measure(norm, rows, first, second); });
  const int64_t cols = norm.shape.size;
  const auto count = static_cast<double>(norm.shape.outer);
  auto* const statistics = static_cast<float*>(norm.statistics);
  for (int64_t col = 0; col < cols; ++col) {
    const double origin = norm.dtype == DType::float32 ? static_cast<const float*>(norm.x)[col]
                                                       : static_cast<float>(static_cast<const BFloat16*>(norm.x)[col]);
    const double shift = totals.first(col) / count;
    const double variance = std::max(totals.second(col) / count - shift * shift, 0.0);
    statistics[col] = static_cast<float>(origin + shift);
    statistics[cols + col] = static_cast<float>(origin - statistics[col] + shift);
    statistics[2 * cols + col] = static_cast<float>(variance);
    statistics[3 * cols + col] = static_cast<float>(2 / std::sqrt(variance + norm.eps));
  }
}

void write_all(const Normalization& norm, void* out, FunctionRef<void(std::byte*, Interval)> fill) {
  const AroundAxis& shape = norm.shape;
  const int64_t row_bytes = item_size(norm.dtype) * shape.size;
  const bool streamed = is_streamed(shape.outer * row_bytes) && shape.size <= 4096;
  parallel_for(shape.outer, 2 * shape.size, [&](int64_t begin, int64_t end) {
    write_rows(static_cast<std::byte*>(out), row_bytes, {begin, end}, round_up(ceil_div(512, shape.size), 8), streamed,
               fill);
  });
}

}  // namespace

void normalize_tall(const Normalization& norm, void* y, const float* bias) {
  const TallNormalizeLoops loops = active_tall_loops(norm.dtype);
  const int64_t cols = norm.shape.size;
  if (norm.source == Statistics::given) {
    float* const variances = static_cast<float*>(norm.statistics) + 2 * cols;
    for (int64_t col = 0; col < cols; ++col)
      variances[cols + col] = 2 / std::sqrt(variances[col] + static_cast<float>(norm.eps));
  } else {
    measure(norm, loops);
  }
  write_all(norm, y, [&](std::byte* out, Interval rows) { loops.forward(norm, rows, out, bias); });
}

void normalize_tall_backward(const Normalization& norm, void* dx, float* dweight, float* dbias, const void* g) {
  const TallNormalizeLoops loops = active_tall_loops(norm.dtype);
  const int64_t cols = norm.shape.size;
  const ColumnTotals totals(norm.shape, [&](Interval rows, double* first, double* second) {
    loops.measure_gradient(norm, rows, g, first, second);
  });
  ScratchVector<float> means(2 * cols);
  for (int64_t col = 0; col < cols; ++col) {
    if (dbias != nullptr) dbias[col] = static_cast<float>(totals.first(col));
    if (dweight != nullptr) dweight[col] = static_cast<float>(totals.second(col));
    means[col] = static_cast<float>(totals.first(col) / static_cast<double>(norm.shape.outer));
    means[cols + col] = static_cast<float>(totals.second(col) / static_cast<double>(norm.shape.outer));
  }
  write_all(norm, dx, [&](std::byte* out, Interval rows) { loops.backward(norm, rows, out, g, means.data()); });
}

}  // namespace subgrad::detail::kernels::cpu
