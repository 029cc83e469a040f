#pragma once

// The plain loops that the references of reductions, scans and sorts are written over.

#include <algorithm>
#include <cmath>

#include "support/support.hpp"

namespace subgrad::test {

/// A share of the usual trials, the smaller the larger they are, since the references here are slow.
inline void for_some_trials(std::span<const DType> dtypes, std::span<const Fill> fills,
                            detail::FunctionRef<void(const Trial&)> body) {
  for_each_trial(dtypes, fills, [&](const Trial& t) {
    if (t.draw.between(0, t.x.numel() > 600 ? t.x.numel() / 1000 : std::ssize(dtypes) / 3) == 0) body(t);
  });
}

/// The row-major positions of the elements that go into one result of a reduction.
using Line = std::vector<int64_t>;

/// The lines in the order of the results.
inline std::vector<Line> lines_of(const Shape& shape, const Ints& axes, bool reverse = false) {
  Shape kept = shape;
  Shape reduced = Shape::filled(shape.size(), 1);
  for (const int64_t axis : axes) {
    const int64_t at = axis < 0 ? axis + std::ssize(shape) : axis;
    std::swap(kept[at], reduced[at]);
  }
  Line steps = offsets_of(reduced, dense_strides(shape));
  if (reverse) std::reverse(steps.begin(), steps.end());
  std::vector<Line> lines;
  for (const int64_t start : offsets_of(kept, dense_strides(shape))) {
    for (int64_t& position : lines.emplace_back(steps)) position += start;
  }
  return lines;
}

/// `f` of the values in each line.
inline Reals reduce_lines(const Tensor& x, const Ints& axes, detail::FunctionRef<Real(const Reals&)> f) {
  const Reals values = values_of(x);
  Reals results;
  for (const Line& line : lines_of(x.shape(), axes)) {
    Reals members;
    for (const int64_t position : line) members.push_back(values[position]);
    results.push_back(f(members));
  }
  return results;
}

inline Shape shape_without(const Shape& shape, const Ints& axes) {
  return detail::reduced_shape(shape, detail::checked_axes(axes, shape), false);
}

struct Mode {
  bool exclusive;
  bool reverse;

  explicit Mode(Draw& draw) : exclusive(draw.coin()), reverse(draw.coin()) {}
};

inline Reals scan_lines(const Tensor& x, int64_t axis, Mode mode, Real identity,
                        detail::FunctionRef<Real(Real, Real)> combine) {
  Reals values = values_of(x);
  for (const Line& line : lines_of(x.shape(), {axis}, mode.reverse)) {
    Real total = identity;
    for (const int64_t position : line) {
      const Real before = std::exchange(total, combine(total, values[position]));
      values[position] = mode.exclusive ? before : total;
    }
  }
  return values;
}

/// Adds to `dx` the gradient of a reduction of the elements at `line`, for the upstream gradient `g`.
using LineRule = detail::FunctionRef<void(const Reals& x, const Line& line, Real g, Reals& dx)>;

inline Reals reduction_gradient(const Tensor& x, const Ints& axes, const Tensor& upstream, LineRule rule) {
  const Reals values = values_of(x);
  const Reals g = values_of(upstream);
  Reals dx(values.size());
  size_t result = 0;
  for (const Line& line : lines_of(x.shape(), axes)) rule(values, line, g[result++], dx);
  return dx;
}

/// The definition, at quadratic cost: the rule of the reduction on every prefix, in the order of its indices.
inline Reals scan_gradient(const Tensor& x, int64_t axis, Mode mode, const Tensor& upstream, LineRule rule) {
  const Reals values = values_of(x);
  const Reals g = values_of(upstream);
  Reals dx(values.size());
  for (const Line& line : lines_of(x.shape(), {axis})) {
    for (auto at = line.begin(); at != line.end(); ++at) {
      const auto edge = mode.exclusive == mode.reverse ? at + 1 : at;
      rule(values, mode.reverse ? Line(edge, line.end()) : Line(line.begin(), edge), g[*at], dx);
    }
  }
  return dx;
}

inline bool is_small_scan(const Trial& t) { return t.x.numel() * t.x.size(t.axes[0]) <= 5000; }

/// Within a few roundings of `dtype` of each value's magnitude plus `floor`.
inline Expected close_to(Reals values, const Shape& shape, DType dtype, double floor = 1) {
  if (!is_floating(dtype)) return tensor_of(values, shape, dtype);
  const double tolerance = dtype == DType::float64 ? 1e-12 : dtype == DType::float32 ? 3e-6 : 2 * ulp(1, dtype);
  std::vector<double> slack(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    slack[i] = tolerance * (floor + std::abs(static_cast<double>(values[i]))) + ulp(0, dtype);
  }
  return {std::move(values), std::move(slack), shape, dtype};
}

/// a * b + c, which wraps for an integer dtype.
inline Real multiply_add(Real a, Real b, Real c, DType dtype) {
  const auto bits = [](Real value) { return static_cast<uint64_t>(static_cast<int64_t>(value)); };
  return is_floating(dtype) ? a * b + c : static_cast<int64_t>(bits(a) * bits(b) + bits(c));
}

inline Tensor doubles(const Reals& values) { return tensor_of(values, {std::ssize(values)}, DType::float64); }
inline Tensor floats(const Reals& values) { return tensor_of(values, {std::ssize(values)}, DType::float32); }

inline void add_softmax(const Reals& x, const Line& line, Real g, Reals& dx) {
  Real total = 0;
  for (const int64_t i : line) total += std::exp(x[i]);
  for (const int64_t i : line) dx[i] += total == 0 ? 0 : g * std::exp(x[i]) / total;
}

/// The input of a trial with about half of its elements at -inf.
inline Tensor half_masked(const Trial& t) {
  Reals values = values_of(t.x);
  for (Real& value : values) value = t.draw.coin() ? value : -inf;
  return tensor_of(values, t.x.shape(), t.x.dtype());
}

}  // namespace subgrad::test
