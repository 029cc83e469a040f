#include <subgrad/core/kernels/cpu/isa/exp.hpp>
#include <subgrad/core/kernels/cpu/isa/folds.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/isa/peak.hpp>
#include <subgrad/core/kernels/cpu/nn/attention.hpp>
#include <subgrad/core/kernels/fused_calls.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

// The steps on a row depend on one another, so each is taken on several rows before the next.
constexpr int64_t rows_in_flight = 8;
/// A long row is summed in parts of this length, so that its total does not drift.
constexpr int64_t part = 1024;

/// Calls each of `steps` with (row, the keys that it sees, what the step before returned for it).
template <class T, class... Steps>
void each_row(const ScoreBlock& block, Steps... steps) {
  for (int64_t first = 0; first < block.rows; first += rows_in_flight) {
    Batch<T> carried[rows_in_flight] = {};
    const auto take = [&](auto step) {
      for (int64_t row = first; row < least(first + rows_in_flight, block.rows); ++row) {
        carried[row - first] =
            step(row, block.seen + row < 0 ? 0 : least(block.keys, block.seen + row), carried[row - first]);
      }
    };
    (take(steps), ...);
  }
}

/// Writes `f(col)` over the keys that are seen, and zeros over the rest.
template <class T, class F>
void write_seen(T* row, int64_t seen, int64_t keys, F f) {
  const Batch<T> zero(T{0});
  int64_t col = 0;
  for (; col < seen; col += lanes<T>) store(row + col, Mask<T>::first(seen - col).select(f(col), zero));
  for (; col < keys; col += lanes<T>) store(row + col, zero);
}

template <class T>
[[gnu::flatten]] void forward(const ScoreBlock& shared, void* products) {
  using B = Batch<T>;
  const ScoreBlock block = shared;
  const auto row_at = [=](int64_t row) { return static_cast<T*>(products) + row * block.pitch; };
  const auto* const added = static_cast<const T*>(block.mask);
  const B zero(T{0});
  const B hidden(-infinity<T>);
  const auto find_largest = [&](int64_t row, int64_t seen, B /*nothing*/) {
    B largest = hidden;
    each_vector<T>(seen, [&](int64_t col, Mask<T> mask) {
      B score = mask.load(row_at(row) + col) * B(static_cast<T>(block.scale));
      if (added != nullptr) score += mask.load(added + row * block.mask_pitch + col);
      score = mask.select(score, hidden);
      store(row_at(row) + col, score);
      largest = Max::combine(largest, score);
    });
    largest = fold_lanes<Max>(largest);
    return block.is_as_softmax ? largest : xsimd::select(largest == hidden, zero, largest);
  };
  const auto exponentiate = [&](int64_t row, int64_t seen, B largest) {
    double parts = 0;
    for (int64_t first = 0; first < seen; first += part) {
      B total = zero;
      for (int64_t col = first; col < least(seen, first + part); col += lanes<T>) {
        const B power = vector_exp(load(row_at(row) + col) - largest);
        store(row_at(row) + col, power);
        total += power;
      }
      parts += first_lane(fold_lanes<Sum>(total));
    }
    const auto sum = static_cast<T>(parts);
    return B(sum == 0 ? T{0} : 1 / sum);  // a row that sees nothing has no weights
  };
  const auto divide = [&](int64_t row, int64_t seen, B inverse) {
    write_seen(row_at(row), seen, block.keys, [&](int64_t col) { return load(row_at(row) + col) * inverse; });
    return zero;
  };
  each_row<T>(block, find_largest, exponentiate, divide);
}

template <class T>
[[gnu::flatten]] void backward(const ScoreBlock& shared, void* gradient, const void* weights) {
  using B = Batch<T>;
  const ScoreBlock block = shared;
  auto* const g = static_cast<T*>(gradient);
  const auto* const p = static_cast<const T*>(weights);
  const auto find_mean = [&](int64_t row, int64_t seen, B /*nothing*/) {
    B parts(T{0});
    for (int64_t first = 0; first < seen; first += part) {
      B total(T{0});
      each_vector<T>(least(seen - first, part), [&](int64_t col, Mask<T> mask) {
        const int64_t at = row * block.pitch + first + col;
        total = mul_add(mask.load(g + at), load(p + at), total);
      });
      parts += total;
    }
    return fold_lanes<Sum>(parts);
  };
  const auto subtract = [&](int64_t row, int64_t seen, B mean) {
    B largest(T{0});
    write_seen(g + row * block.pitch, seen, block.keys, [&](int64_t col) {
      const int64_t at = row * block.pitch + col;
      largest = xsimd::max(largest, load(p + at));
      return (Mask<T>::first(seen - col).load(g + at) - mean) * load(p + at) * B(static_cast<T>(block.scale));
    });
    settle_peak(g + row * block.pitch, p + row * block.pitch, seen, largest, static_cast<T>(softmax_peak));
    return mean;
  };
  each_row<T>(block, find_mean, subtract);
}

}  // namespace

template <>
AttentionLoops attention_loops<this_isa>(DType compute) {
  return visit_float(compute, []<class T>(T) { return AttentionLoops{forward<T>, backward<T>}; });
}

}  // namespace subgrad::detail::kernels::cpu
