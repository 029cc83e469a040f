#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/elementwise/minimum.hpp>
#include <subgrad/ops/index/fold_at.hpp>
#include <subgrad/ops/index/gather.hpp>
#include <subgrad/ops/index/indices.hpp>
#include <subgrad/ops/index/sort.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/reduce/scan_axis.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/views.hpp>

namespace subgrad::detail {
namespace {

using kernels::Elementwise;
using kernels::Fold;

// The inputs of both ops.
constexpr size_t of_x = 0;
constexpr size_t of_index = 1;
constexpr size_t of_source = 2;

void run_scatter(const Tensor& out, const Tensor& index, const Tensor& source, size_t axis, std::optional<Fold> fold) {
  launch(kernels::Scatter{axis, fold}, {out},
         {source.dtype() == out.dtype() ? source : copy_of(source, out.dtype()), index});
}

Tensor everywhere(Scalar value, DType dtype, const Shape& shape) {
  return broadcast_to(filled({}, value, dtype), shape);
}

/// The index with size 1 in each other axis that it only repeats along, as it does when whole rows move.
Tensor distinct_lines(const Tensor& index, size_t axis) {
  const Shape shape = with_size(layout_of(index).without_repeats().shape(), axis, index.shape()[axis]);
  return view_of(index, Layout(shape, index.strides()));
}

/// 0, 1, 2 and on along `axis`, in a shape that broadcasts to that of `index`.
Tensor positions(const Tensor& index, size_t axis) {
  return along_axis(arange(index.shape()[axis]), index.shape().size(), axis);
}

/// Whether each value is the last for its place. Only the places that are hit are touched, however large `size` is.
Tensor stays(const Tensor& index, size_t axis, int64_t size) {
  const Tensor lines = distinct_lines(index, axis);
  const Tensor own = broadcast_to(positions(lines, axis), lines.shape());
  const Tensor last = uninitialized(with_size(lines.shape(), axis, size), DType::int64);
  run_scatter(last, lines, own, axis, std::nullopt);
  return take_along_axis(last, lines, static_cast<int64_t>(axis)) == own;
}

/// How many values each mean takes, or 1 if none.
Tensor divisors(const Tensor& index, const Folding& how, int64_t size, DType dtype) {
  const Tensor lines = distinct_lines(index, how.axis);
  const Tensor counts = filled(with_size(lines.shape(), how.axis, size), how.self == Self::included, DType::int64);
  run_scatter(counts, lines, everywhere(1, DType::int64, lines.shape()), how.axis, Fold::sum);
  return dense(maximum(counts, 1), dtype);
}

Tensor gathered(const Tensor& values, const Backward& b, size_t axis) {
  return take_along_axis(values, b.input(of_index), static_cast<int64_t>(axis));
}

/// The gradient of an `x` whose elements count only where no index points.
Tensor cleared(Tensor g, const Backward& b, size_t axis) {
  const Tensor zeros = everywhere(0, g.dtype(), b.spec(of_source).shape);
  return fit_to(put_at(std::move(g), b.input(of_index), zeros, axis), b.spec(of_x));
}

/// For a mean, `g` has been divided already.
void pull_back_sum(Backward& b, Tensor g, const Folding& how) {
  if (b.wants(of_source)) b.give(of_source, fit_to(gathered(g, b, how.axis), b.spec(of_source)));
  if (b.wants(of_x))
    b.give(of_x, how.self == Self::included ? fit_to(g, b.spec(of_x)) : cleared(std::move(g), b, how.axis));
}

/// For each factor, the product of the others with its index. Sorted by index they lie side by side, so two scans find
/// the products before it and after it. Nothing divides, so the derivatives are exact at zeros.
Tensor other_factors(const Tensor& factors, const Tensor& index, size_t axis, int64_t size) {
  const auto along = static_cast<int64_t>(axis);
  const auto [places, order] = sort(where(index < 0, index + size, index) + 1, along);
  const Tensor sorted = take_along_axis(factors, order, along);
  const auto product_so_far = [&, &places = places](ScanAxis scan) {
    const Tensor continues = places == scan.earlier(places);
    return gated_scan(where(continues, scan.earlier(sorted), 0), cast(logical_not(continues), DType::float64), scan);
  };
  const Tensor others = gated_product(product_so_far({axis, false}), product_so_far({axis, true}));
  return take_along_axis(others, sort(order, along).indices, along);
}

void pull_back_product(Backward& b, const Folding& how) {
  const bool includes_self = how.self == Self::included;
  const Tensor g = cast(b.grad(), DType::float64);
  const Tensor factors = cast(b.input(of_source), DType::float64);
  if (b.wants(of_source)) {
    const Tensor outer = gathered(includes_self ? gated_product(g, b.input(of_x)) : g, b, how.axis);
    const Tensor others = other_factors(factors, b.input(of_index), how.axis, g.shape()[how.axis]);
    b.give(of_source, fit_to(gated_product(outer, others), b.spec(of_source)));
  }
  if (!b.wants(of_x)) return;
  if (!includes_self) return b.give(of_x, cleared(b.grad(), b, how.axis));
  const Tensor products = fold_at(ones_like(g), b.input(of_index), factors, {how.axis, ScatterReduction::prod});
  b.give(of_x, fit_to(gated_product(g, products), b.spec(of_x)));
}

/// Which elements of `x` and of the source take a gradient from an extreme, as 1 or 0.
struct Hits {
  Tensor own;
  Tensor source;
};

Hits hits_of(const Backward& b, const Folding& how) {
  const NoGrad untracked;
  const Tensor y = b.result();
  const kernels::Map is_extreme{Elementwise::is_extreme, compute_dtype(y.dtype())};
  Hits hits{everywhere(0, is_extreme.compute, y.shape()), gathered(cast(y, is_extreme.compute), b, how.axis)};
  const Tensor source = cast(b.input(of_source), y.dtype());
  map_into(hits.source, is_extreme, {source, hits.source});
  if (how.self == Self::included) {
    const Tensor x = cast(b.input(of_x), y.dtype());
    hits.own = run_map(is_extreme, is_extreme.compute, {x, y});
  }
  if (how.ties != Ties::first && how.ties != Ties::last) return hits;

  // The element of `x` has the position -1.
  const Tensor& index = b.input(of_index);
  const Tensor own = positions(index, how.axis);
  const int64_t none = how.ties == Ties::first ? index.shape()[how.axis] : -2;
  const Tensor winners = where(hits.own != 0, int64_t{-1}, everywhere(none, DType::int64, y.shape()));
  run_scatter(winners, as_int64(index), where(hits.source != 0, own, none), how.axis,
              how.ties == Ties::first ? Fold::min : Fold::max);
  return {winners == -1, gathered(winners, b, how.axis) == own};
}

void pull_back_extreme(Backward& b, const Folding& how) {
  const Hits hits = hits_of(b, how);
  Tensor shares = b.grad();
  if (how.ties == Ties::split) {
    const Tensor counts = fold_at(hits.own, b.input(of_index), hits.source, {how.axis, ScatterReduction::sum});
    shares = widened(shares) / maximum(counts, 1);
  }
  if (b.wants(of_source)) {
    Tensor given = gathered(shares, b, how.axis);
    if (Backward::may_fuse()) {
      const Tensor zero = parameter(0, given.dtype());
      map_into(given, {Elementwise::select, zero.dtype()}, {hits.source, given, zero});
    } else {
      given = where(hits.source != 0, given, 0);
    }
    b.give(of_source, fit_to(given, b.spec(of_source)));
  }
  if (!b.wants(of_x)) return;
  b.give(of_x, how.self == Self::included ? fit_to(where(hits.own != 0, shares, 0), b.spec(of_x))
                                          : cleared(b.grad(), b, how.axis));
}

Fold fold_of(ScatterReduction reduction) {
  constexpr Fold folds[] = {Fold::sum, Fold::product, Fold::sum, Fold::min, Fold::max};
  return folds[static_cast<int>(reduction)];
}

}  // namespace

Tensor taken_over(Tensor& x, DType dtype) {
  const TensorBody& body = body_of(x);
  const bool is_sole_owner = body.unique() && body.storage->unique() && !body.storage->is_borrowed();
  return is_sole_owner && x.dtype() == dtype && x.is_contiguous() ? alias_of(x) : copy_of(x, dtype);
}

Tensor spent_grad(Backward& b) {
  const Tensor& g = b.grad();
  return Backward::may_fuse() && is_exclusive(g) ? std::move(const_cast<Tensor&>(g)) : Tensor(g);
}

Tensor put_at(Tensor x, const Tensor& index, const Tensor& source, size_t axis) {
  Op op("scatter", {x, index, source}, {{"axis", axis}});
  const Tensor checked = checked_indices(index, x.shape(), axis);
  Tensor y = taken_over(x, promote(x.dtype(), source.dtype()));
  run_scatter(y, checked, source, axis, std::nullopt);
  op.keep_input(of_index);
  if (op.wants(of_source)) op.keep(stays(checked, axis, x.shape()[axis]));
  return op.record(std::move(y), [=](Backward& b) {
    if (b.wants(of_source))
      b.give(of_source, fit_to(where(b.kept(), gathered(b.grad(), b, axis), 0), b.spec(of_source)));
    if (b.wants(of_x)) b.give(of_x, cleared(spent_grad(b), b, axis));
  });
}

Tensor fold_at(Tensor x, const Tensor& index, const Tensor& source, const Folding& how) {
  const bool includes_self = how.self == Self::included;
  Op op("scatter_reduce", {x, index, source},
        {{"axis", how.axis}, {"reduction", how.reduction}, {"include_self", includes_self}, {"ties", how.ties}});
  const Fold fold = fold_of(how.reduction);
  const bool is_mean = how.reduction == ScatterReduction::mean;
  const DType given = promote(x.dtype(), source.dtype());
  const DType dtype = is_mean ? floating_dtype(given) : given;
  // In float64 a total of integers cannot wrap, and a product of narrower floats seldom leaves the range.
  const bool is_wide = is_floating(given) ? fold == Fold::product : is_mean;
  const DType compute = is_wide ? DType::float64 : compute_dtype(dtype);
  const Tensor checked = how.self == Self::identity ? index : checked_indices(index, x.shape(), how.axis);

  const bool keeps_x = fold != Fold::sum && includes_self && op.is_recorded();
  Tensor totals = keeps_x ? copy_of(x, compute) : taken_over(x, compute);
  if (how.self == Self::left_out) {
    const Scalar identity = fold == Fold::product ? Scalar(1) : identity_of(fold, compute);
    run_scatter(totals, checked, everywhere(identity, compute, index.shape()), how.axis, std::nullopt);
  }
  run_scatter(totals, checked, source, how.axis, fold);
  if (is_mean) {
    const Tensor counts = divisors(checked, how, x.shape()[how.axis], compute);
    map_into(totals, {Elementwise::div, compute}, {totals, counts});
    op.keep(counts);
  }

  if (op.wants(of_source) || how.reduction != ScatterReduction::sum || !includes_self) op.keep_input(of_index);
  if (keeps_x) op.keep_input(of_x);
  if (fold != Fold::sum) op.keep_input(of_source);
  if (fold == Fold::min || fold == Fold::max) op.keep_result();
  return op.record(dense(totals, dtype), [=](Backward& b) {
    if (fold == Fold::sum) return pull_back_sum(b, is_mean ? widened(b.grad()) / b.kept() : b.grad(), how);
    fold == Fold::product ? pull_back_product(b, how) : pull_back_extreme(b, how);
  });
}

}  // namespace subgrad::detail
