#include <subgrad/core/kernels/cpu/isa/simd.hpp>
#include <subgrad/core/kernels/cpu/reduce/prod.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

// `V` is a raw vector of doubles, or one double.

template <class V>
using BitsOf = std::conditional_t<std::is_same_v<V, double>, uint64_t, Raw<uint64_t>>;

template <class V, class T>
V read(const T* x) {
  if constexpr (std::is_same_v<V, double>) {
    return *x;
  } else {
    return raw(load_as<double>(x));
  }
}

/// `x` scaled to a magnitude from 1 to 2 by a power of 2, which it adds to `exponent`. 0, inf and NaN stay as they are.
template <bool MayBeSubnormal, class V>
V significand(V x, V& exponent) {
  using Bits = BitsOf<V>;
  constexpr uint64_t field = uint64_t{0x7ff} << 52;
  if constexpr (MayBeSubnormal) {
    const auto subnormal = __builtin_bit_cast(V, __builtin_bit_cast(Bits, x) & field) == 0;
    x = subnormal ? x * 0x1p64 : x;
    exponent = subnormal ? exponent - 64 : exponent;
  }
  const Bits bits = __builtin_bit_cast(Bits, x);
  const V power = __builtin_bit_cast(V, bits & field);
  // In the low bits of 2^52, the exponent's field reads as a number.
  exponent += __builtin_bit_cast(V, (bits & field) >> 52 | __builtin_bit_cast(uint64_t, 0x1p52)) - (0x1p52 + 1023);
  const V scaled = __builtin_bit_cast(V, (bits & ~field) | __builtin_bit_cast(uint64_t, 1.0));
  return power == 0 ? x : power == infinity<double> ? x : scaled;
}

/// Fewer than 1023 rows, so that the product of their significands is finite.
template <class V, class T>
void multiply_band(double* products, double* exponents, const T* x, int64_t rows, int64_t pitch) {
  V product = read<V>(products);
  V exponent = read<V>(exponents);
  const auto factor = [&](int64_t row) { return read<V>(x + row * pitch); };
  if constexpr (std::is_same_v<T, float>) {
    // Any six float32 factors have a product in the normal range of float64.
    int64_t row = 0;
    for (; row + 6 <= rows; row += 6) {
      const V six =
          factor(row) * factor(row + 1) * factor(row + 2) * (factor(row + 3) * factor(row + 4) * factor(row + 5));
      product *= significand<false>(six, exponent);
    }
    for (; row < rows; ++row) product *= factor(row);
  } else {
    for (int64_t row = 0; row < rows; ++row) product *= significand<true>(factor(row), exponent);
  }
  product = significand<false>(product, exponent);
  std::memcpy(products, &product, sizeof(V));
  std::memcpy(exponents, &exponent, sizeof(V));
}

template <class T>
[[gnu::flatten]] void multiply_floats(void* totals, double* exponents, const void* source, int64_t rows, int64_t cols,
                                      int64_t pitch) {
  auto* const products = static_cast<double*>(totals);
  // Few rows at a time if they are far apart: more streams than that would evict each other from the cache.
  const int64_t band = cols > 64 ? 12 : 384;
  for (int64_t row = 0; row < rows; row += band) {
    const T* const x = static_cast<const T*>(source) + row * pitch;
    const int64_t count = least(band, rows - row);
    int64_t col = 0;
    for (; col + lanes<double> <= cols; col += lanes<double>) {
      multiply_band<Raw<double>>(products + col, exponents + col, x + col, count, pitch);
    }
    for (; col < cols; ++col) multiply_band<double>(products + col, exponents + col, x + col, count, pitch);
  }
}

/// Scales by two powers of 2, since their product need not be a normal number. Only the second can round.
void finish_floats(void* totals, const double* exponents, int64_t count) {
  auto* const products = static_cast<double*>(totals);
  constexpr double shift = 0x1.8p52 + 1023;
  const auto power_of_two = [](double shifted) {
    return __builtin_bit_cast(double, __builtin_bit_cast(uint64_t, shifted) << 52);
  };
  for (int64_t i = 0; i < count; ++i) {
    const double exponent = exponents[i] < -2000 ? -2000 : exponents[i] > 2000 ? 2000 : exponents[i];
    const double half = exponent * 0.5 + shift;
    products[i] = products[i] * power_of_two(half) * power_of_two(exponent - (half - shift) + shift);
  }
}

void multiply_integers(void* totals, double* /*exponents*/, const void* source, int64_t rows, int64_t cols,
                       int64_t pitch) {
  auto* const products = static_cast<int64_t*>(totals);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t col = 0; col < cols; ++col) products[col] *= static_cast<const int64_t*>(source)[row * pitch + col];
  }
}

}  // namespace

template <>
ProdLoops prod_loops<this_isa>(DType factors) {
  if (factors == DType::int64) return {multiply_integers, [](void*, const double*, int64_t) {}};
  return {factors == DType::float32 ? multiply_floats<float> : multiply_floats<double>, finish_floats};
}

}  // namespace subgrad::detail::kernels::cpu
