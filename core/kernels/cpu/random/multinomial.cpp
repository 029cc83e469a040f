#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/random/multinomial.hpp>
#include <subgrad/core/kernels/cpu/scratch.hpp>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

namespace subgrad::detail::kernels::cpu {
namespace {

template <class T>
std::span<T> row_of(const Array& array, int64_t row) {
  const int64_t cols = array.layout->shape().back();
  return {reinterpret_cast<T*>(array.data) + row * cols, static_cast<size_t>(cols)};
}

/// Calls `draw(indices, weights, uniform, scratch)` for each row, on threads.
template <class Entry, class Draw>
void for_each_row(const Array& out, const Array& weights, const Array& uniform, Draw draw) {
  if (out.layout->numel() == 0) return;
  const int64_t count = out.layout->shape().back();
  parallel_for(out.layout->numel() / count, 16 * (count + weights.layout->shape().back()),
               [&](int64_t begin, int64_t end) {
                 ScratchVector<Entry> scratch;
                 scratch.reserve(weights.layout->shape().back());
                 for (int64_t row = begin; row < end; ++row) {
                   scratch.clear();
                   draw(row_of<int64_t>(out, row), row_of<const double>(weights, row),
                        row_of<const double>(uniform, row), scratch);
                 }
               });
}

}  // namespace

void draw_with_replacement(const Array& out, const Array& weights, const Array& uniform) {
  for_each_row<double>(out, weights, uniform, [](auto indices, auto row, auto fractions, auto& totals) {
    // Relative to the largest weight the total is a normal number, so a fraction of it is always less than it.
    const double largest = *std::max_element(row.begin(), row.end());
    double total = 0;
    for (const double weight : row) totals.push_back(total += weight / largest);
    for (size_t i = 0; i < indices.size(); ++i)
      indices[i] = std::upper_bound(totals.begin(), totals.end(), fractions[i] * total) - totals.begin();
  });
}

void draw_without_replacement(const Array& out, const Array& weights, const Array& uniform) {
  // A race: each index arrives after an exponential time whose rate is its weight. Logarithms cannot overflow.
  using Arrival = std::pair<double, int64_t>;
  for_each_row<Arrival>(out, weights, uniform, [](auto indices, auto row, auto fractions, auto& arrivals) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i] > 0) arrivals.emplace_back(std::log(-std::log(fractions[i])) - std::log(row[i]), i);
    }
    std::partial_sort(arrivals.begin(), arrivals.begin() + std::ssize(indices), arrivals.end());
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = arrivals[i].second;
  });
}

}  // namespace subgrad::detail::kernels::cpu
