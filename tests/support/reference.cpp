#include <algorithm>
#include <cmath>

#include "support/reference.hpp"

namespace subgrad::test::reference {
namespace {

uint64_t wrapped(Real value) { return static_cast<uint64_t>(static_cast<int64_t>(value)); }
Real plus(Real a, Real b, DType dtype) {
  return is_floating(dtype) ? a + b : static_cast<int64_t>(wrapped(a) + wrapped(b));
}
Real times(Real a, Real b, DType dtype) {
  return is_floating(dtype) ? a * b : static_cast<int64_t>(wrapped(a) * wrapped(b));
}

bool tie(Real a, Real b) { return a == b || (std::isnan(a) && std::isnan(b)); }

Real extreme_of(Side side, Real a, Real b) {
  if (std::isnan(a) || std::isnan(b)) return nan;
  const bool a_is_below = a == b ? std::signbit(a) : a < b;
  return a_is_below == (side == Side::min) ? a : b;
}

/// The part of `upstream` that goes to the tied element number `position` of `count`.
Real share(Ties ties, int64_t position, int64_t count, Real upstream) {
  if (ties == Ties::split) return upstream / count;
  return ties == Ties::all || position == (ties == Ties::first ? 0 : count - 1) ? upstream : 0;
}

/// Which result of a reduction each element belongs to.
struct Slices {
  Slices(const Shape& full, const Ints& axes) {
    Shape kept = full;
    for (int64_t axis = 0; axis < std::ssize(full); ++axis) {
      const auto is_named = [&](int64_t named) { return named == axis || named + std::ssize(full) == axis; };
      if (std::any_of(axes.begin(), axes.end(), is_named)) {
        length *= std::exchange(kept[axis], 1);
      } else {
        shape.push_back(full[axis]);
      }
    }
    count = numel(shape);
    of = offsets_of(full, repeating_strides(kept, dense_strides(kept), kept.size()));
  }

  Shape shape;
  int64_t count;
  int64_t length = 1;
  std::vector<int64_t> of;
};

Reals extremes_of(Side side, const Reals& values, const Slices& slices, DType dtype) {
  const Real top = is_floating(dtype) ? inf : highest(dtype);
  const Real bottom = is_floating(dtype) ? -inf : lowest(dtype);
  Reals best(slices.count, side == Side::min ? top : bottom);
  for (size_t i = 0; i < values.size(); ++i) best[slices.of[i]] = extreme_of(side, best[slices.of[i]], values[i]);
  return best;
}

DType sum_dtype(DType dtype) { return dtype < DType::int32 ? DType::int32 : dtype; }

/// A sum, and the sum of its terms' magnitudes.
struct Total {
  Real value = 0;
  double magnitude = 0;

  void add(Real term, DType dtype) {
    value = plus(value, term, dtype);
    magnitude += std::abs(static_cast<double>(term));
  }
};

/// The stated accuracy of sums. Half types add up in float32, and round once.
Expected expect_totals(const std::vector<Total>& totals, const Shape& shape, DType dtype, int64_t divisor = 1) {
  Reals values(totals.size());
  std::vector<double> slack(totals.size());
  for (size_t i = 0; i < totals.size(); ++i) {
    values[i] = totals[i].value / divisor;
    slack[i] = totals[i].magnitude / static_cast<double>(divisor) * (dtype == DType::float64 ? 1e-13 : 2e-6);
    if (is_floating(dtype) && item_size(dtype) == 2) slack[i] += ulp(static_cast<double>(values[i]), dtype) / 2;
  }
  if (!is_floating(dtype)) return tensor_of(values, shape, dtype);
  return {std::move(values), std::move(slack), shape, dtype};
}

std::vector<Total> totals_of(const Tensor& x, const Slices& slices, DType dtype) {
  const Reals values = values_of(x);
  std::vector<Total> totals(slices.count);
  for (size_t i = 0; i < values.size(); ++i) totals[slices.of[i]].add(values[i], dtype);
  return totals;
}

/// Where in a row-major tensor of `shape` each of `indices`, broadcast to `over`, points.
std::vector<int64_t> targets_of(const Shape& shape, const Tensor& indices, const Shape& over, int64_t axis) {
  Strides strides = repeating_strides(shape, dense_strides(shape), shape.size());
  const int64_t stride = std::exchange(strides[axis], 0);
  std::vector<int64_t> targets = offsets_of(over, strides);
  const Reals along = values_of(indices, over);
  for (size_t i = 0; i < targets.size(); ++i) {
    targets[i] += (static_cast<int64_t>(along[i]) + shape[axis]) % shape[axis] * stride;
  }
  return targets;
}

}  // namespace

Reals map(const Tensor& x, detail::FunctionRef<Real(Real)> f) {
  Reals values = values_of(x);
  for (Real& value : values) value = f(value);
  return values;
}

Tensor map(const Tensor& x, const Tensor& y, DType dtype, detail::FunctionRef<Real(Real, Real)> f) {
  const Shape shape = broadcast_shapes(x.shape(), y.shape());
  Reals values = values_of(x, shape);
  const Reals right = values_of(y, shape);
  for (size_t i = 0; i < values.size(); ++i) values[i] = f(values[i], right[i]);
  return tensor_of(values, shape, dtype);
}

Tensor cast(const Tensor& x, DType dtype) {
  if (!is_floating(x.dtype()) || !is_integer(dtype)) return tensor_of(values_of(x), x.shape(), dtype);
  const Real low = lowest(sum_dtype(dtype));
  const Real high = highest(sum_dtype(dtype));
  return tensor_of(map(x, [&](Real a) { return std::isnan(a) ? 0 : std::clamp(a, low, high); }), x.shape(), dtype);
}

Tensor arithmetic(Arithmetic op, const Tensor& x, const Tensor& y) {
  DType dtype = promote(x.dtype(), y.dtype());
  if (op == Arithmetic::div && !is_floating(dtype)) dtype = DType::float32;
  const auto apply = [&](auto a, auto b) {
    return op == Arithmetic::add ? a + b : op == Arithmetic::sub ? a - b : op == Arithmetic::mul ? a * b : a / b;
  };
  return map(reference::cast(x, dtype), reference::cast(y, dtype), dtype, [&](Real a, Real b) -> Real {
    if (is_floating(dtype)) return apply(static_cast<double>(a), static_cast<double>(b));
    return static_cast<int64_t>(apply(wrapped(a), wrapped(b)));
  });
}

Tensor where(const Tensor& condition, const Tensor& x, const Tensor& y) {
  const Shape shape = broadcast_shapes(condition.shape(), broadcast_shapes(x.shape(), y.shape()));
  Reals values = values_of(condition, shape);
  const Reals left = values_of(x, shape);
  const Reals right = values_of(y, shape);
  for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] != 0 ? left[i] : right[i];
  return tensor_of(values, shape, promote(x.dtype(), y.dtype()));
}

Tensor extreme_of_pair(Side side, const Tensor& x, const Tensor& y) {
  return map(x, y, promote(x.dtype(), y.dtype()), [&](Real a, Real b) { return extreme_of(side, a, b); });
}

Expected extreme_of_pair_gradient(Side side, const Tensor& x, const Tensor& y, Ties ties, const Tensor& upstream,
                                  int operand) {
  const Tensor& own = operand == 0 ? x : y;
  const Shape& shape = upstream.shape();
  const Reals mine = values_of(own, shape);
  const Reals theirs = values_of(operand == 0 ? y : x, shape);
  const Reals g = values_of(upstream);
  const auto targets = offsets_of(shape, repeating_strides(own.shape(), dense_strides(own.shape()), shape.size()));
  std::vector<Total> totals(own.numel());
  for (size_t i = 0; i < g.size(); ++i) {
    if (!tie(mine[i], extreme_of(side, mine[i], theirs[i]))) continue;
    totals[targets[i]].add(tie(mine[i], theirs[i]) ? share(ties, operand, 2, g[i]) : g[i], own.dtype());
  }
  return expect_totals(totals, own.shape(), own.dtype());
}

Tensor extreme(Side side, const Tensor& x, const Ints& axes) {
  const Slices slices(x.shape(), axes);
  return tensor_of(extremes_of(side, values_of(x), slices, x.dtype()), slices.shape, x.dtype());
}

Expected extreme_gradient(Side side, const Tensor& x, const Ints& axes, Ties ties, const Tensor& upstream) {
  const Slices slices(x.shape(), axes);
  Reals values = values_of(x);
  const Reals best = extremes_of(side, values, slices, x.dtype());
  const Reals g = values_of(upstream);
  std::vector<int64_t> tied(slices.count);
  std::vector<int64_t> seen(slices.count);
  for (size_t i = 0; i < values.size(); ++i) tied[slices.of[i]] += tie(values[i], best[slices.of[i]]) ? 1 : 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t slice = slices.of[i];
    values[i] = tie(values[i], best[slice]) ? share(ties, seen[slice]++, tied[slice], g[slice]) : 0;
  }
  if (ties != Ties::split) return tensor_of(values, x.shape(), x.dtype());
  return within_ulps(std::move(values), 1, x.shape(), x.dtype());
}

Tensor arg_extreme(Side side, const Tensor& x, const Ints& axes) {
  const Slices slices(x.shape(), axes);
  const Reals values = values_of(x);
  const Reals best = extremes_of(side, values, slices, x.dtype());
  Reals found(slices.count, -1);
  std::vector<int64_t> seen(slices.count);
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t slice = slices.of[i];
    if (found[slice] < 0 && tie(values[i], best[slice])) found[slice] = seen[slice];
    ++seen[slice];
  }
  return tensor_of(found, slices.shape, DType::int64);
}

Expected sum(const Tensor& x, const Ints& axes) {
  const Slices slices(x.shape(), axes);
  return expect_totals(totals_of(x, slices, x.dtype()), slices.shape, sum_dtype(x.dtype()));
}

Expected mean(const Tensor& x, const Ints& axes) {
  const Slices slices(x.shape(), axes);
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : DType::float32;
  return expect_totals(totals_of(x, slices, dtype), slices.shape, dtype, slices.length);
}

Expected sum_gradient(const Shape& shape, const Ints& axes, const Tensor& upstream, bool averaged) {
  const Slices slices(shape, axes);
  const Reals g = values_of(upstream);
  Reals values(slices.of.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = g[slices.of[i]] / (averaged ? slices.length : 1);
  if (!averaged) return tensor_of(values, shape, upstream.dtype());
  return within_ulps(std::move(values), 1, shape, upstream.dtype());
}

Expected cumsum(const Tensor& x, int64_t axis, bool exclusive, bool reverse) {
  const Slices slices(x.shape(), {axis});
  const Reals values = values_of(x);
  const DType dtype = sum_dtype(x.dtype());
  std::vector<Total> running(slices.count);
  std::vector<Total> totals(values.size());
  for (size_t step = 0; step < values.size(); ++step) {
    const size_t i = reverse ? values.size() - 1 - step : step;
    Total& total = running[slices.of[i]];
    if (exclusive) totals[i] = total;
    total.add(values[i], dtype);
    if (!exclusive) totals[i] = total;
  }
  return expect_totals(totals, x.shape(), dtype);
}

Expected softmax(const Tensor& x, int64_t axis, bool logarithm) {
  const Slices slices(x.shape(), {axis});
  Reals values = values_of(x);
  const Reals top = extremes_of(Side::max, values, slices, x.dtype());
  Reals totals(slices.count);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] -= top[slices.of[i]];
    totals[slices.of[i]] += std::exp(static_cast<double>(values[i]));
  }
  std::vector<double> slack(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const double log_p = static_cast<double>(values[i]) - std::log(static_cast<double>(totals[slices.of[i]]));
    const double value = logarithm ? log_p : std::exp(log_p);
    // The error of the sum, and that of rounding the shifted input, are both absolute in the logarithm.
    const double log_error = (x.dtype() == DType::float64 ? 1e-13 : 2e-6) * (1 + std::abs(log_p) / 8);
    values[i] = value;
    slack[i] = log_error * (logarithm ? 1 : value) + ulp(value, x.dtype());
  }
  return {std::move(values), std::move(slack), x.shape(), x.dtype()};
}

Tensor take(const Tensor& x, const Tensor& indices, int64_t axis) {
  Shape shape;
  for (int64_t i = 0; i < x.rank(); ++i) {
    for (const int64_t size : i == axis ? indices.shape() : Shape{x.size(i)}) shape.push_back(size);
  }
  Shape along = Shape::filled(x.rank(), 1);
  along[axis] = indices.numel();
  const Tensor taken = reference::take_along_axis(x, tensor_of(values_of(indices), along, DType::int64), axis);
  return tensor_of(values_of(taken), shape, x.dtype());
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis) {
  Shape shape = x.shape();
  shape[axis] = 1;
  shape = broadcast_shapes(shape, indices.shape());
  const Reals values = values_of(x);
  Reals taken;
  for (const int64_t target : targets_of(x.shape(), indices, shape, axis)) taken.push_back(values[target]);
  return tensor_of(taken, shape, x.dtype());
}

Tensor scatter_add(const Tensor& x, const Tensor& index, const Tensor& source, int64_t axis) {
  Reals values = values_of(x);
  const Reals terms = values_of(source);
  const std::vector<int64_t> targets = targets_of(x.shape(), index, source.shape(), axis);
  for (size_t i = 0; i < terms.size(); ++i) values[targets[i]] = plus(values[targets[i]], terms[i], x.dtype());
  return tensor_of(values, x.shape(), x.dtype());
}

Expected matmul(const Tensor& x, const Tensor& y) {
  const auto with_matrix = [](Shape shape, int64_t rows, int64_t columns) {
    shape[shape.size() - 2] = rows;
    shape[shape.size() - 1] = columns;
    return shape;
  };
  const int64_t m = x.size(-2);
  const int64_t k = x.size(-1);
  const int64_t n = y.size(-1);
  const DType dtype = x.dtype();
  const Shape shape = broadcast_shapes(with_matrix(x.shape(), m, 1), with_matrix(y.shape(), 1, n));
  const Reals left = values_of(x, with_matrix(shape, m, k));
  const Reals right = values_of(y, with_matrix(shape, k, n));
  std::vector<Total> totals(numel(shape));
  for (int64_t i = 0; i < std::ssize(totals); ++i) {
    const int64_t row = i / n * k;
    const int64_t column = i / (m * n) * k * n + i % n;
    for (int64_t j = 0; j < k; ++j) totals[i].add(times(left[row + j], right[column + j * n], dtype), dtype);
  }
  return expect_totals(totals, shape, dtype);
}

}  // namespace subgrad::test::reference
