// A few rows are taken together, so that they share each load of their columns' values, and through all their columns,
// so that memory is read in order.

#include <subgrad/core/kernels/cpu/isa/half.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/isa/standardizer.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

using B = Batch<float>;
using Wide = Widened<double, float>;

constexpr int64_t height = 8;

/// One vector of columns, on a few rows of `Stored`.
template <class Stored>
struct Patch {
  int64_t col;
  Mask<float> mask;
  int64_t first;
  int64_t last;
  int64_t pitch;

  static constexpr int64_t line = 64 / sizeof(Stored);

  /// Fetches as much of `values` as a patch holds, from the next rows and in the order of memory.
  void fetch_ahead(const void* values) const {
    const Stored* const next = static_cast<const Stored*>(values) + last + col * height + 32 * line;
    for (int64_t at = 0; at < height * lanes<float>; at += line) __builtin_prefetch(next + at, 0, 2);
  }
  /// From a float for each column.
  B get(const void* values, int64_t at = 0) const { return mask.load(static_cast<const float*>(values) + at + col); }
  B read(const void* values, int64_t at) const {
    if constexpr (!HalfType<Stored>) return get(values, at);
    const Stored* const x = static_cast<const Stored*>(values) + at + col;
    if (is_whole()) return load_widened(x);
    const auto bytes = load_partial(reinterpret_cast<const uint8_t*>(x), tail_bytes());
    return load_widened(reinterpret_cast<const Stored*>(&bytes));
  }
  void write(void* values, int64_t at, B x) const {
    if constexpr (!HalfType<Stored>) return mask.store(static_cast<float*>(values) + at + col, x);
    Stored* const out = static_cast<Stored*>(values) + at + col;
    if (is_whole()) return store_narrowed(out, x);
    Batch<uint8_t> bytes(uint8_t{0});
    store_narrowed(reinterpret_cast<Stored*>(&bytes), x);
    store_partial(reinterpret_cast<uint8_t*>(out), bytes, tail_bytes());
  }
  bool is_whole() const { return col + lanes<float> <= pitch; }
  int64_t tail_bytes() const { return (pitch - col) * int64_t{sizeof(Stored)}; }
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

template <class Stored, class F>
void each_patch(const Normalization& norm, Interval rows, F f) {
  const int64_t cols = norm.shape.size;
  for (int64_t row = rows.begin; row < rows.end; row += height) {
    const int64_t last = least(row + height, rows.end) * cols;
    each_vector<float>(cols, [&](int64_t col, Mask<float> mask) {
      f(Patch<Stored>{col, mask, row * cols, last, cols});
    });
  }
}

template <class Stored>
[[gnu::flatten]] void measure(const Normalization& shared, Interval rows, double* first, double* second) {
  const Normalization norm = shared;
  each_patch<Stored>(norm, rows, [&](const Patch<Stored>& patch) {
    patch.fetch_ahead(norm.x);
    const Wide origin(patch.read(norm.x, 0));
    Batch<double> sums[2] = {0.0, 0.0};
    Batch<double> squares[2] = {0.0, 0.0};
    patch.each([&](int64_t at) {
      const Wide x(patch.read(norm.x, at));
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

template <class Stored>
[[gnu::flatten]] void forward(const Normalization& shared, Interval rows, void* y, const float* bias) {
  const Normalization norm = shared;
  const int64_t skipped = rows.begin * norm.shape.size;
  each_patch<Stored>(norm, rows, [&](const Patch<Stored>& patch) {
    patch.fetch_ahead(norm.x);
    const Standardizer<float> standardized(norm, patch);
    const B weight = patch.get(norm.weight);
    const B shift = patch.get(bias);
    patch.each([&](int64_t at) {
      patch.write(y, at - skipped, mul_add(standardized(patch.read(norm.x, at)), weight, shift));
    });
  });
}

template <class Stored>
[[gnu::flatten]] void measure_gradient(const Normalization& shared, Interval rows, const void* g, double* first,
                                       double* second) {
  const Normalization norm = shared;
  each_patch<Stored>(norm, rows, [&](const Patch<Stored>& patch) {
    patch.fetch_ahead(norm.x);
    patch.fetch_ahead(g);
    const Standardizer<float> standardized(norm, patch);
    B plain(0.F);
    B weighted(0.F);
    patch.each([&](int64_t at) {
      plain += patch.read(g, at);
      weighted = mul_add(patch.read(g, at), standardized(patch.read(norm.x, at)), weighted);
    });
    patch.add_to(first, Wide(plain).part);
    patch.add_to(second, Wide(weighted).part);
  });
}

template <class Stored>
[[gnu::flatten]] void backward(const Normalization& shared, Interval rows, void* dx, const void* g,
                               const float* means) {
  const Normalization norm = shared;
  const int64_t skipped = rows.begin * norm.shape.size;
  each_patch<Stored>(norm, rows, [&](const Patch<Stored>& patch) {
    patch.fetch_ahead(norm.x);
    patch.fetch_ahead(g);
    const Standardizer<float> standardized(norm, patch);
    const B scale = standardized.scale() * patch.get(norm.weight);
    if (norm.source == Statistics::given)
      return patch.each([&](int64_t at) { patch.write(dx, at - skipped, patch.read(g, at) * scale); });
    const B offset = patch.get(means);
    const B slope = patch.get(means, norm.shape.size);
    patch.each([&](int64_t at) {
      patch.write(dx, at - skipped,
                  (patch.read(g, at) - offset - standardized(patch.read(norm.x, at)) * slope) * scale);
    });
  });
}

template <class Stored>
TallNormalizeLoops loops_of() {
  return {measure<Stored>, forward<Stored>, measure_gradient<Stored>, backward<Stored>};
}

}  // namespace

template <>
TallNormalizeLoops tall_normalize_loops<this_isa>(DType stored) {
  return stored == DType::bfloat16 ? loops_of<BFloat16>() : loops_of<float>();
}

}  // namespace subgrad::detail::kernels::cpu
