// Each transform is the same small matrix, applied down the columns of a tile and then along its rows.

#include <subgrad/core/kernels/cpu/conv/winograd.hpp>
#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

using B = Batch<float>;

template <int Count>
struct Line {
  B at[Count];
};

Line<4> of_filter(const Line<3>& g) {
  const B half(0.5F);
  const B ends = (g.at[0] + g.at[2]) * half;
  const B middle = g.at[1] * half;
  return {g.at[0], ends + middle, ends - middle, g.at[2]};
}
Line<4> of_source(const Line<4>& d) {
  return {d.at[0] - d.at[2], d.at[1] + d.at[2], d.at[2] - d.at[1], d.at[3] - d.at[1]};
}
Line<2> target_of(const Line<4>& m) { return {m.at[0] + m.at[1] + m.at[2], m.at[1] - m.at[2] + m.at[3]}; }

Line<4> of_target(const Line<2>& y) { return {y.at[0], y.at[0] + y.at[1], y.at[0] - y.at[1], y.at[1]}; }
Line<3> filter_of(const Line<4>& u) {
  const B half(0.5F);
  const B both = (u.at[1] + u.at[2]) * half;
  return {u.at[0] + both, (u.at[1] - u.at[2]) * half, both + u.at[3]};
}

/// Takes `read(i)` for each element of a square, and gives `write(i, x)` each of the transformed one.
template <int From, int To, class Read, class Write>
void transform(Line<To> (*f)(const Line<From>&), Read read, Write write) {
  Line<To> columns[From];
#pragma GCC unroll 4
  for (int col = 0; col < From; ++col) {
    Line<From> line;
#pragma GCC unroll 4
    for (int row = 0; row < From; ++row) line.at[row] = read(row * From + col);
    columns[col] = f(line);
  }
#pragma GCC unroll 4
  for (int row = 0; row < To; ++row) {
    Line<From> line;
#pragma GCC unroll 4
    for (int col = 0; col < From; ++col) line.at[col] = columns[col].at[row];
    const Line<To> result = f(line);
#pragma GCC unroll 4
    for (int col = 0; col < To; ++col) write(row * To + col, result.at[col]);
  }
}

[[gnu::flatten]] void from_filters(float* planes, int64_t step, int64_t pitch, const float* const* taps, int64_t inputs,
                                   int64_t count, float* peaks) {
  constexpr int64_t input_step = 9 * FilterBlock::width;
  for (int64_t input = 0; input < inputs; ++input) {
    for (int64_t at = 0; at < count; at += lanes<float>) {
      transform(
          of_filter, [&](int i) { return load(taps[i] + input * input_step + at); },
          [&](int i, B x) { store(planes + i * step + input * pitch + at, x); });
    }
  }
  for (int tap = 0; tap < 9; ++tap) {
    B largest(peaks[tap]);
    for (int64_t input = 0; input < inputs; ++input) {
      for (int64_t at = 0; at < count; at += lanes<float>)
        largest = xsimd::max(largest, xsimd::abs(load(taps[tap] + input * input_step + at)));
    }
    peaks[tap] = first_lane(fold_lanes<Max>(largest));
  }
}

template <auto F>
[[gnu::flatten]] void from_pixels(float* planes, int64_t step, const float* const* pixels, int64_t count) {
  each_vector<float>(count, [&](int64_t at, Mask<float> mask) {
    transform(
        F, [&](int i) { return mask.load(pixels[i] + at); }, [&](int i, B x) { store(planes + i * step + at, x); });
  });
}

[[gnu::flatten]] bool to_target(float* const* pixels, const float* planes, int64_t step, int64_t count,
                                const float* bias) {
  const B zero(0.F);
  B faults = zero;
  each_vector<float>(count, [&](int64_t at, Mask<float> mask) {
    const B added = bias != nullptr ? mask.load(bias + at) : zero;
    transform(
        target_of, [&](int i) { return mask.load(planes + i * step + at); },
        [&](int i, B x) {
          faults |= x * zero;
          mask.store(pixels[i] + at, x + added);
        });
  });
  return xsimd::all(faults == zero);
}

[[gnu::flatten]] void to_filters(float* taps, int64_t tap_step, const float* planes, int64_t step, int64_t count) {
  each_vector<float>(count, [&](int64_t at, Mask<float> mask) {
    transform(
        filter_of, [&](int i) { return mask.load(planes + i * step + at); },
        [&](int i, B x) { mask.store(taps + i * tap_step + at, x); });
  });
}

}  // namespace

template <>
WinogradLoops winograd_loops<this_isa>() {
  return {from_filters, from_pixels<of_source>, to_target, from_pixels<of_target>, to_filters};
}

}  // namespace subgrad::detail::kernels::cpu
