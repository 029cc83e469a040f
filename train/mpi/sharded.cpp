#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/train/mpi/collective_op.hpp>
#include <subgrad/train/mpi/collectives.hpp>
#include <subgrad/train/mpi/sharded.hpp>

#include <numeric>

namespace subgrad::mpi {

using namespace detail;

namespace {

/// The ranks' totals are few, so they can afford the width that makes adding them up lose nothing.
DType total_dtype(DType dtype) { return is_floating(dtype) ? DType::float64 : dtype; }

/// The sum of the whole tensor, from its elements cast to `terms`.
Tensor total(const char* name, const Sharded& x, AxisSet axes, bool keepdims, DType terms) {
  Transport::of(x.group())->agree(name, " over axes ", axes.list(), " of ", x.shard().dtype(), x.shape());
  return all_reduce(x.group(), subgrad::sum(cast(x.shard(), terms), axes.list(), {keepdims, total_dtype(terms)}));
}

Tensor extreme(const char* name, Combine how, const Sharded& x, const Axes& axes, const ExtremeOptions& options) {
  ComposedOp op(name, {x.shard()});
  const AxisSet reduced = checked_axes(axes, x.shape());
  if (!reduced.has(x.axis())) {
    return op.result((how == Combine::min ? subgrad::reduce_min : subgrad::reduce_max)(x.shard(), axes, options));
  }
  const ShardPlace place{x.shape(), static_cast<size_t>(x.axis()), x.offset()};
  return op.result(extreme_of_shards(name, x.group(), x.shard(), place, reduced, how, options));
}

}  // namespace

Sharded::Sharded(Group group, Tensor shard, int64_t axis)
    : group_(std::move(group)),
      shard_(std::move(shard)),
      axis_(static_cast<int64_t>(checked_axis(axis, shard_.shape()))),
      shape_(shard_.shape()) {
  Transport& transport = *Transport::of(group_);
  transport.agree("Sharded of ", described(shard_, shard_.requires_grad(), axis_));
  const std::vector<int64_t> sizes = transport.gather_number(shape_[axis_]);
  shape_[axis_] = std::reduce(sizes.begin(), sizes.end());
  offset_ = std::reduce(sizes.begin(), sizes.begin() + transport.rank());
}

Tensor sum(const Sharded& x, const Axes& axes, const SumOptions& options) {
  ComposedOp op("mpi::sum", {x.shard()});
  const AxisSet reduced = checked_axes(axes, x.shape());
  if (!reduced.has(x.axis())) return op.result(subgrad::sum(x.shard(), axes, options));
  const DType dtype = sum_dtype(x.shard(), options.dtype);
  return op.result(cast(total("sum", x, reduced, options.keepdims, dtype), dtype));
}

Tensor mean(const Sharded& x, const Axes& axes, const SumOptions& options) {
  ComposedOp op("mpi::mean", {x.shard()});
  const AxisSet reduced = checked_axes(axes, x.shape());
  if (!reduced.has(x.axis())) return op.result(subgrad::mean(x.shard(), axes, options));
  const DType dtype = options.dtype.value_or(floating_dtype(x.shard().dtype()));
  if (!is_floating(dtype)) fail<DTypeError>("a mean must be floating, not ", dtype);
  const DType terms = is_floating(x.shard().dtype()) ? dtype : DType::float64;
  return op.result(cast(total("mean", x, reduced, options.keepdims, terms) / reduced_count(x.shape(), reduced), dtype));
}

Tensor reduce_min(const Sharded& x, const Axes& axes, const ExtremeOptions& options) {
  return extreme("mpi::reduce_min", Combine::min, x, axes, options);
}

Tensor reduce_max(const Sharded& x, const Axes& axes, const ExtremeOptions& options) {
  return extreme("mpi::reduce_max", Combine::max, x, axes, options);
}

Tensor cumsum(const Sharded& x, int64_t axis, const ScanOptions& options) {
  ComposedOp op("mpi::cumsum", {x.shard()});
  if (checked_axis(axis, x.shape()) != static_cast<size_t>(x.axis())) {
    return op.result(subgrad::cumsum(x.shard(), axis, options));
  }
  Transport::of(x.group())->agree(options.exclusive ? "exclusive " : "", "cumsum of ", x.shard().dtype(), x.shape());
  const DType dtype = sum_dtype(x.shard(), options.dtype);
  const Tensor terms = cast(cast(x.shard(), dtype), compute_dtype(dtype));
  const Tensor here = subgrad::sum(terms, axis, {.keepdims = true, .dtype = total_dtype(terms.dtype())});
  const Tensor before = cumsum_over_ranks(x.group(), here, {.exclusive = true, .reverse = options.reverse});
  const Tensor within = subgrad::cumsum(terms, axis, {options.exclusive, options.reverse});
  return op.result(cast(within + cast(before, terms.dtype()), dtype));
}

}  // namespace subgrad::mpi
