// Minima and maxima across ranks, with the tie rules of one process.

#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/reduce/reduction.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/train/mpi/collective_op.hpp>
#include <subgrad/train/mpi/collectives.hpp>

namespace subgrad::detail {
namespace {

/// The row-major place of each element of a shard among all that compete with it. It broadcasts to `shape`.
Tensor places_in_whole(const Shape& shape, const ShardPlace& place, AxisSet axes) {
  Tensor places = zeros({}, DType::int64);
  for (const int64_t axis : axes.list()) {
    const int64_t start = static_cast<size_t>(axis) == place.axis ? place.offset : 0;
    Shape line = Shape::filled(shape.size(), 1);
    line[axis] = shape[axis];
    places = places * place.whole[axis] + reshape(arange(start, start + shape[axis]), line);
  }
  return places;
}

Tensor extreme_gradient(const Backward& b, const mpi::Group& group, const ShardPlace& place, AxisSet axes, Ties ties) {
  Transport& transport = *Transport::of(group);
  const Tensor& x = b.input();
  const DType compute = compute_dtype(x.dtype());
  Tensor g = mpi::all_reduce(group, cast(with_kept_axes(b.grad(), x.shape(), axes), compute));
  // If any rank holds a NaN, the extreme is NaN and equals nothing.
  Tensor hits = logical_or(x == with_kept_axes(b.result(), x.shape(), axes), isnan(x));
  if (ties == Ties::split) {
    const Tensor here = sum(hits, axes.list(), {.keepdims = true, .dtype = DType::int64});
    g = g / transport.combine(dense(here, DType::int64), Combine::sum);
  } else if (ties != Ties::all) {
    const Tensor order = places_in_whole(x.shape(), place, axes) * (ties == Ties::first ? 1 : -1);
    const Tensor bids = where(hits, order, INT64_MAX);
    const Tensor best = reduce_min(bids, axes.list(), {.keepdims = true});
    hits = bids == transport.combine(dense(best, DType::int64), Combine::min);
  }
  return where(hits, cast(g, x.dtype()), 0);
}

}  // namespace

Tensor extreme_of_shards(const char* name, const mpi::Group& group, const Tensor& shard, const ShardPlace& place,
                         AxisSet axes, Combine how, const ExtremeOptions& options) {
  Op op(name, {shard});
  Transport& transport = *Transport::of(group);
  transport.agree(name, " (", how == Combine::min ? "min" : "max", ", ties ", name_of(options.ties), ") over axes ",
                  axes.list(), " of ", described(shard, op.wants(0), place.axis));
  const Tensor here = (how == Combine::min ? reduce_min : reduce_max)(shard, axes.list(), options);
  const Tensor extreme = transport.combine(dense(here, compute_dtype(shard.dtype())), how);
  op.keep_input();
  op.keep_result();
  return record_collective(op, group, cast(extreme, shard.dtype()), [=, ties = options.ties](const Backward& b) {
    return extreme_gradient(b, group, place, axes, ties);
  });
}

}  // namespace subgrad::detail
