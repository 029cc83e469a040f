// A few rows are taken together, so that they share each load of their columns' values, and through all their columns,
// so that memory is read in order.

#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/isa/standardizer.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

using B = Batch<float>;
using Wide = Widened<double, float>;

constexpr int64_t height = 8;

/// One vector of columns, on a few rows.
struct Patch {
  int64_t col;
  Mask<float> mask;
  int64_t first;
  int64_t last;
  int64_t pitch;

  /// Fetches as much of `values` as a patch holds, from the next rows and in the order of memory.
  void fetch_ahead(const void* values) const {
    const float* const next = static_cast<const float*>(values) + last + col * height + 512;
    for (int64_t at = 0; at < height * lanes<float>; at += 16) __builtin_prefetch(next + at, 0, 2);
  }
  B get(const void* values, int64_t at = 0) const { return mask.load(static_cast<const float*>(values) + at + col); }
  void put(float* values, int64_t at, B x) const { mask.store(values + at + col, x); }
  /// Calls `f` with the start of each row.
  template <class F>
  void each(F f) const {
    for (int64_t at = first; at < last; at += pitch) f(at);
  }
  void add_to(double* totals, const Batch<double> (&parts)[2]) const {
    for (int part = 0; part < 2; ++part) {
      double* const at = totals + col + part * lanes<double>;
      store(at, load(at) + parts[part]);
    }
  }
};

template <class F>
void each_patch(const Normalization& norm, Interval rows, F f) {
  const int64_t cols = norm.shape.size;
  for (int64_t row = rows.begin; row < rows.end; row += height) {
    const int64_t last = least(row + height, rows.end) * cols;
    each_vector<float>(cols, [&](int64_t col, Mask<float> mask) { f(Patch{col, mask, row * cols, last, cols}); });
  }
}

[[gnu::flatten]] void measure(const Normalization& shared, Interval rows, double* first, double* second) {
  const Normalization norm = shared;
  each_patch(norm, rows, [&](const Patch& patch) {
    patch.fetch_ahead(norm.x);
    const Wide origin(patch.get(norm.x));
    Batch<double> sums[2] = {0.0, 0.0};
    Batch<double> squares[2] = {0.0, 0.0};
    patch.each([&](int64_t at) {
      const Wide x(patch.get(norm.x, at));
      for (int part = 0; part < 2; ++part) {
        const Batch<double> deviation = x.part[part] - origin.part[part];
        sums[part] += deviation;
        squares[part] = mul_add(deviation, deviation, squares[part]);
      }
    });
    patch.add_to(first, sums);
    patch.add_to(second, squares);
  });
}

[[gnu::flatten]] void forward(const Normalization& shared, Interval rows, float* y, const float* bias) {
  const Normalization norm = shared;
  const int64_t skipped = rows.begin * norm.shape.size;
  each_patch(norm, rows, [&](const Patch& patch) {
    patch.fetch_ahead(norm.x);
    const Standardizer<float> standardized(norm, patch);
    const B weight = patch.get(norm.weight);
    const B shift = patch.get(bias);
    patch.each(
        [&](int64_t at) { patch.put(y, at - skipped, mul_add(standardized(patch.get(norm.x, at)), weight, shift)); });
  });
}

[[gnu::flatten]] void measure_gradient(const Normalization& shared, Interval rows, const float* g, double* first,
                                       double* second) {
  const Normalization norm = shared;
  each_patch(norm, rows, [&](const Patch& patch) {
    patch.fetch_ahead(norm.x);
    patch.fetch_ahead(g);
    const Standardizer<float> standardized(norm, patch);
    B plain(0.F);
    B weighted(0.F);
    patch.each([&](int64_t at) {
      plain += patch.get(g, at);
      weighted = mul_add(patch.get(g, at), standardized(patch.get(norm.x, at)), weighted);
    });
    patch.add_to(first, Wide(plain).part);
    patch.add_to(second, Wide(weighted).part);
  });
}

[[gnu::flatten]] void backward(const Normalization& shared, Interval rows, float* dx, const float* g,
                               const float* means) {
  const Normalization norm = shared;
  const int64_t skipped = rows.begin * norm.shape.size;
  each_patch(norm, rows, [&](const Patch& patch) {
    patch.fetch_ahead(norm.x);
    patch.fetch_ahead(g);
    const Standardizer<float> standardized(norm, patch);
    const B scale = standardized.scale() * patch.get(norm.weight);
    if (norm.source == Statistics::given)
      return patch.each([&](int64_t at) { patch.put(dx, at - skipped, patch.get(g, at) * scale); });
    const B offset = patch.get(means);
    const B slope = patch.get(means, norm.shape.size);
    patch.each([&](int64_t at) {
      patch.put(dx, at - skipped, (patch.get(g, at) - offset - standardized(patch.get(norm.x, at)) * slope) * scale);
    });
  });
}

}  // namespace

template <>
TallNormalizeLoops tall_normalize_loops<this_isa>() {
  return {measure, forward, measure_gradient, backward};
}

}  // namespace subgrad::detail::kernels::cpu
